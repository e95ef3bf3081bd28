"""ONNX's node cases give the same results with Ingot's provider as with ONNX Runtime's own."""

import collections

import numpy as np
import onnxruntime
import pytest

from onnx_node_cases import EXCEPTIONS, all_cases, arrays, assert_similar, fixes_a_random_stream
from provider_sessions import needs_provider, options, own_results, session_on

pytestmark = needs_provider


def is_close(expected, results, case):
    try:
        assert_similar(expected, results, case.rtol, EXCEPTIONS.get(case.name, {}).get("error", case.atol))
    except AssertionError:
        return False
    return True


def outcome_of(case):
    model = case.model.SerializeToString()
    given, expected = map(arrays, case.data_sets[0])
    inputs = {
        it.name: np.array(x) if np.isscalar(x) else x for it, x in zip(case.model.graph.input, given, strict=True)
    }
    try:
        own = own_results(model, inputs)
    except Exception:
        return "ONNX Runtime cannot run"
    settings = options()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = session_on("cpu", model, settings)
    results = session.run(None, inputs)
    if fixes_a_random_stream(case):
        return "random"
    if not is_close(own, results, case):
        assert is_close(expected, results, case), "it differs from ONNX Runtime's own provider, and from ONNX's data"
        return "agree only with ONNX's data"
    providers = {it.ep_name for it in session.get_provider_graph_assignment_info()}
    return "agree, with nodes left to ONNX Runtime" if "CPUExecutionProvider" in providers else "agree"


@pytest.mark.parametrize("step", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_the_node_cases_agree(step):
    onnxruntime.set_default_logger_severity(4)
    counts, failures = collections.Counter(), []
    try:
        for name, case in sorted(all_cases().items())[::step]:
            try:
                counts[outcome_of(case)] += 1
            except Exception as failure:
                failures.append(f"{name}: {' '.join(str(failure).split())[:300]}")
    finally:
        onnxruntime.set_default_logger_severity(2)
    print(dict(counts), *failures, sep="\n")
    assert not failures
    assert counts["agree"] > 10 * counts["agree, with nodes left to ONNX Runtime"]
