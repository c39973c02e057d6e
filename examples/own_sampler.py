"""Find a bug in your own sampler: python examples/own_sampler.py

metropolis.py holds the sampler. It converges with or without the bug, so R-hat cannot tell.
"""

from metropolis import Metropolis, model, table

import ogive

for bug in "dropped Jacobian", None:
    result = ogive.validate(model(), table(), {"gibbs": "gibbs", "mine": Metropolis(bug)}, seed=1)
    print(f"With {f'a {bug}' if bug else 'the bug mended'}:\n\n{result}\n")

# Calibration needs no second sampler to compare with.
print(ogive.calibrate(model(), table(), Metropolis("dropped Jacobian"), runs=200, seed=1))
