"""Which instructions numba compiles for: the processor's, unless it has been told otherwise."""

from llvmlite import binding
from numba.core.registry import cpu_target

_DOT_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @probe(<16 x i8> %first, <16 x i8> %second) {
  %a = sext <16 x i8> %first to <16 x i32>
  %b = sext <16 x i8> %second to <16 x i32>
  %products = mul <16 x i32> %a, %b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}"""


def _features() -> set[str]:
    system, name, flags = cpu_target.target_context.codegen().magic_tuple()
    if not system.startswith(("aarch64", "arm64")):
        return {flag[1:] for flag in flags.split(",") if flag.startswith("+")}
    # On Arm, LLVM may know the features only by the processor's name. So see what it would write.
    machine = binding.Target.from_triple(system).create_target_machine(name, flags)
    assembly = machine.emit_assembly(binding.parse_assembly(_DOT_PRODUCT))
    return {"neon", "dotprod"} if "sdot" in assembly else {"neon"}


FEATURES = _features()
