"""How a run was made, as named facts: what tells two experiments from two repeats of one."""

from collections.abc import Sequence

from mmad_tasks.core.run import RunInfo


def facts_of(info: RunInfo) -> dict[str, str]:
    """All that can move a score. The date, the versions and where the data lay are left out."""
    signature = (field.partition(":") for field in info.signature.split("|"))
    facts = {
        "task": info.task,
        **vars(info.protocol),  # A signature leaves out the defaults.
        **{name: value for name, _, value in signature},
        "model": info.model.name,
        "backend": info.model.backend,
        "revision": info.model.revision,
        **{f"model_args.{name}": value for name, value in info.model.arguments.items()},
        **{f"gen_kwargs.{name}": value for name, value in info.generation.items()},
        "interleaved": info.interleaved,
        "limit": info.limit,
        "offset": info.offset,
    }
    return {name: str(value) for name, value in facts.items() if value not in (None, "")}


def differing_facts(infos: Sequence[RunInfo]) -> dict[str, list[str]]:
    """The facts on which the runs disagree, with each run's value, or "-" if it states none."""
    facts = [facts_of(info) for info in infos]
    values = {name: [each.get(name, "-") for each in facts] for run in facts for name in run}
    return {name: listed for name, listed in values.items() if len(set(listed)) > 1}
