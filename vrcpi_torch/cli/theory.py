"""`vrcpi theory`."""

from collections.abc import Sequence

from vrcpi_torch.cli.options import TheoryOptions
from vrcpi_torch.cli.words import parse
from vrcpi_torch.theory.bounds import Problem, theorem_16, theorem_17


def run(words: Sequence[str]) -> int:
    settings = TheoryOptions.from_dict(parse(words)).to_dict()
    print(" ".join(f"{key}={value:g}" for key, value in settings.items()))
    c_infinity = settings.pop("c_infinity")
    problem = Problem(**settings)
    print(f"{'':20}{'η':>10}{'λ':>10}{'T':>10}{'episodes':>10}{'ε_ERM':>10}{'option':>8}")
    for name, plan in {
        "Theorem 16 (local)": theorem_16(problem),
        "Theorem 17 (global)": theorem_17(problem, c_infinity),
    }.items():
        numbers = plan.eta, plan.lam, plan.iterations, 2 * plan.iterations, plan.erm_tolerance
        print(f"{name:20}{''.join(f'{number:10.2e}' for number in numbers)}{plan.option:8}")
    print("These are worst cases. algo.schedule=local or global keeps their scaling in T.")
    return 0
