"""The benchmark's results as text: a line for each sampler, and a Markdown table of ratios."""

from statistics import geometric_mean

from contest import LANGUAGES, OLD_GIBBS
from suite import HELD_OUT, SUITE

COLUMNS = """\
"gap" is the largest difference from gibbs in a mean, in posterior SDs, and in an SD, as a share.

workload         sampler               ESS/s  seconds compile  bulk ESS  tail ESS  R-hat   gap"""


def line(result):
    head = f"{result['workload']:16} {result['sampler']:17}"
    if "error" in result:
        return f"{head} failed: {result['error']}"
    figures = (
        "{ess_per_second:10,.1f} {seconds:8.3f} {compile_seconds:7.1f} {ess_bulk:9,.0f} "
        "{ess_tail:9,.0f} {r_hat:6.3f}"
    )
    figures += "  {mean_gap:.2f} {sd_gap:.2f}" * (result["mean_gap"] is not None)
    figures += "  {divergences:,} divergent" * (result["divergences"] > 0)
    return head + figures.format(**result) + "  NOT CONVERGED" * (not result["converged"])


def mark(*results):
    return "" if all(result["converged"] for result in results) else "*"


def speed(result):
    if result is None:
        return ""
    return f"{result['ess_per_second']:,.{int(result['ess_per_second'] < 100)}f}{mark(result)}"


def ratio(one, other, digits):
    if one is None or other is None:
        return ""
    return f"{one['ess_per_second'] / other['ess_per_second']:.{digits}f}{mark(one, other)}"


def best(results):
    """The fastest that converged, or the fastest of all if none did."""
    return max(results, key=lambda each: (each["converged"], each["ess_per_second"]), default=None)


def nuts_among(found):
    return [each for name, each in found.items() if name not in ("gibbs", OLD_GIBBS)]


def row(name, found):
    gibbs, nuts = found.get("gibbs"), nuts_among(found)
    peer = best(nuts)
    faster = [each for each in nuts if each["ess_per_second"] > peer["ess_per_second"]]
    shown = ", ".join(f"{each['sampler']} {speed(each)}" for each in [peer, *faster] if each)
    cells = [name, speed(gibbs), shown, ratio(gibbs, peer, 1)]
    cells.append(ratio(gibbs, found.get(OLD_GIBBS), 2))
    for language in LANGUAGES:
        by_hand = best(each for each in nuts if each["sampler"].startswith(f"{language}/"))
        cells.append(ratio(found.get(language), by_hand, 2))
    return [*cells, speed(found.get("bambi"))]


def ratios(results):
    found = {result["workload"]: {} for result in results}
    for result in results:
        if "error" not in result:
            found[result["workload"]][result["sampler"]] = result
    head = ["Workload", "gibbs ESS/s", "Best NUTS ESS/s", "gibbs / best", "gibbs / 0.1.0's"]
    head += [*(f"{language} / by hand" for language in LANGUAGES), "Bambi ESS/s"]
    rows = [head, ["---"] * len(head), *(row(name, own) for name, own in found.items())]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    return table + "\n\n\\* Not converged." * ("*" in table) + suite_summary(found)


def suite_summary(found):
    each = {}
    for name in SUITE:
        own = found.get(name, {})
        if "gibbs" in own and (peer := best(nuts_among(own))):
            each[name] = own["gibbs"]["ess_per_second"] / peer["ess_per_second"]
    lines = []
    for title, names in ("The suite", SUITE), ("Those held out", HELD_OUT):
        if own := [each[name] for name in names if name in each]:
            lines.append(
                f"{title}, {len(own)} of {len(names)}: a geometric mean of "
                f"{geometric_mean(own):.1f}, and at worst {min(own):.1f}."
            )
    return "".join(f"\n\n{line}" for line in lines)
