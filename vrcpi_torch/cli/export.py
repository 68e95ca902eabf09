"""`vrcpi export`."""

from collections.abc import Sequence

from vrcpi_torch.cli.opening import open_policy, read_options
from vrcpi_torch.cli.options import ExportOptions
from vrcpi_torch.errors import UsageError
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.tools.distil import distil
from vrcpi_torch.tools.export import export, outputs, require_exporter


def run(words: Sequence[str]) -> int:
    options = read_options(ExportOptions, words)
    if options.output is None:
        raise UsageError("Name the file to write, as in output=policy.onnx.")
    output = require_exporter(options.output)
    policy, trust = open_policy(options, words)
    if options.distil:
        budget = options.distil_steps, options.depth, options.seed
        student = distil(
            policy, options.distil, None, *budget, trust, options.leaves, options.pairs
        )
        for name, each in {"The mixture": policy, f"One {options.distil}": student}.items():
            scores = evaluate(each, episodes=options.episodes, seed=options.seed, trust=trust)
            print(f"{name}:\n{scores}")
        policy = student
    examples = export(policy, output)
    print(f"Wrote {output}.")
    if output.suffix.lower() != ".pt":
        for name, example in examples.items():
            dtype = str(example.dtype).removeprefix("torch.")
            print(f"  in:  {name} {dtype} {['batch', *example.shape[1:]]}")
        for name, (dtype, shape) in outputs(policy).items():
            print(f"  out: {name} {dtype} {['batch', *shape]}")
    return 0
