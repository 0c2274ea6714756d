from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import run_info

from mmad_tasks.command.naming import run_names
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol


def info(name="org/m", task="mmad", protocol=None, model=(), **changes):
    return run_info(task, protocol or Protocol(), model=Model(name=name, **dict(model)), **changes)


@pytest.mark.parametrize(
    ("infos", "names"),
    [
        ([info("/home/me/runA/checkpoint-100")], ["checkpoint-100"]),
        (
            [info("/x/runA/ck-100"), info("C:\\x\\runB\\ck-100\\"), info("/x/runB/ck-200")],
            ["runA/ck-100", "runB/ck-100", "ck-200"],
        ),
        ([info("a/m"), info("m"), info("Qwen/Qwen3-VL")], ["a/m", "m", "Qwen3-VL"]),
        ([info("<b>x</b>")], ["<b>x</b>"]),
        ([info(), info(task="zero", protocol=Protocol(shots=0))], ["m mmad", "m zero"]),
        ([info(), info(task="mmad_bbox", protocol=Protocol(asks="boxes"))], ["m", "m"]),
        ([info(seed=0), info("n", seed=1)], ["m seed=0", "n seed=1"]),
        (
            [
                info(seed=0, generation={"temperature": 0}),
                info(seed=1, generation={"temperature": 1}),
            ],
            ["m seed=0 temperature=0", "m seed=1 temperature=1"],
        ),
        ([info(images="all"), info(limit=50, images="some")], ["m", "m limit=50"]),
        (
            [info(model={"arguments": {"peft": f"/home/me/{x}/lora"}}) for x in "ab"],
            ["m peft=a/lora", "m peft=b/lora"],
        ),
        (
            [info(model={"backend": x, "arguments": {x: 1}}) for x in ("vllm", "openai")],
            ["m vllm", "m openai"],
        ),
        ([info(model={"revision": x}) for x in "12"], ["m revision=1", "m revision=2"]),
        ([info(generation={"temperature": x}) for x in (1, 1.0)], ["m #1", "m #2"]),
        ([info(), info(), info("n")], ["m #1", "m #2", "n"]),
    ],
)
def test_a_name_is_the_shortest_that_tells_a_run_from_the_others(infos, names):
    assert run_names(infos) == names


@given(
    st.lists(
        st.builds(
            info,
            name=st.text("ab/.", min_size=1, max_size=5),
            task=st.sampled_from(["mmad", "other"]),
            seed=st.sampled_from([None, 0, 1]),
            limit=st.sampled_from([None, 5]),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_runs_of_a_kind_never_share_a_name(infos):
    infos.append(replace(infos[0], date="later"))
    assert len(set(run_names(infos))) == len(infos)
