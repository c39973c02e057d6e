"""A Numba pipeline that asks LLVM not to unroll loops of unknown length.

Most of the sweep's loops run a few times, so the unrolled copy is skipped and its checks remain.
Without it a small model is a fifth faster, and compiles a quarter sooner. LLVM's own option for
this would also change everyone else's code in the process.
"""

from functools import cached_property
from typing import Any

from llvmlite import ir
from numba.core import compiler, compiler_machinery, lowering, typed_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.ir import Jump


class _Lower(lowering.Lower):
    @cached_property
    def _headers(self) -> set[int]:
        return set(compute_cfg_from_blocks(self.blocks).loops())

    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        jump = block.terminator
        if isinstance(jump, Jump) and jump.target in self._headers:
            hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            loop = ir.MDValue(self.module, [], str(len(self.module.metadata)))
            loop.operands = loop, hint  # A loop's node must name itself first.
            self.builder.block.terminator.set_metadata("llvm.loop", loop)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "ogive_lowering"
    lowering_class = _Lower


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, words)
            for step, words in manager.passes
        ]
        manager.finalize()
        return [manager]
