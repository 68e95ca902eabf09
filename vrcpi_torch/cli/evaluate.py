"""`vrcpi evaluate`."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.cli.opening import open_policy, read_options
from vrcpi_torch.cli.options import EvaluateOptions
from vrcpi_torch.errors import UsageError
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.policy import Policy
from vrcpi_torch.starts.recording import record
from vrcpi_torch.system.files import replacing, require_suffix, write_text
from vrcpi_torch.theory.bounds import lemma_4, lemma_7
from vrcpi_torch.tools import video
from vrcpi_torch.tools.certificate import certify


def run(words: Sequence[str]) -> int:
    options = read_options(EvaluateOptions, words)
    output = require_suffix(options.output, ".json") if options.output else None
    clip = require_suffix(options.video, ".gif") if options.video else None
    logs = require_suffix(options.record, ".npz") if options.record else None
    policy, trust = open_policy(options, words)
    source = policy.source(trust, restarts=options.certify)
    if (options.d_infinity or options.c_infinity) and not options.certify:
        raise UsageError("d_infinity and c_infinity apply to a certificate. Add certify=true.")
    if options.c_infinity and source.restarts:
        raise UsageError(
            "Lemma 7 is for the environment's own start. With μ-reset, give d_infinity."
        )
    if (
        options.render
        and sys.platform == "linux"
        and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    ):
        raise UsageError("render=true needs a display. Without one, use video=FILE.gif.")
    if options.render or clip:
        video.require_renderer(source, "human" if options.render else "rgb_array")

    if options.describe:
        print(policy.describe())
    evaluation = evaluate(policy, episodes=options.episodes, seed=options.seed, trust=trust)
    print(evaluation)
    results = evaluation.to_dict()
    if options.certify:
        results["certificate"] = _certify(policy, trust, options)
    if output:
        write_text(output, json.dumps(results, indent=2) + "\n")
    if logs:
        record(
            policy, logs, None, options.episodes, evaluation.greedy_is_better, options.seed, trust
        )
    if clip:
        with replacing(clip) as draft:
            draft.write_bytes(
                video.record(policy, source, evaluation.greedy_is_better, options.seed).gif
            )
    if options.render:
        video.show(policy, source, evaluation.greedy_is_better, options.seed)
    return 0


def _certify(policy: Policy, trust: Trust, options: EvaluateOptions) -> dict[str, Any]:
    gamma = policy.config.algo.gamma
    found = certify(policy, episodes=options.certify_episodes, seed=options.seed, trust=trust)
    print(
        "functional gap {:.4g} (95%: {:.4g} to {:.4g})".format(found.gap, *found.ci95),
        f"at γ = {gamma}, from {found.episodes} episodes; {found.truncated} met a time limit.\n"
        "This is the improvement that the oracle can find. The true gap may be larger.",
    )
    results = {"gap": found.gap, "ci95": found.ci95, "truncated": found.truncated}
    lemmas = {4: (lemma_4, options.d_infinity), 7: (lemma_7, options.c_infinity)}
    for number, (lemma, coefficient) in lemmas.items():
        if coefficient:
            bound = lemma(max(found.ci95[1], 0), gamma, coefficient, options.epsilon_pi)
            results[f"lemma_{number}"] = bound
            print(f"Lemma {number}, if the oracle missed nothing: V* − V ≤ {bound:.4g}")
    return results
