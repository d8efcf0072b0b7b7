<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="3" skipped="2" tests="8" time="0.287" timestamp="2026-12-31T05:08:05.101735+00:00" hostname="sandbox"><testcase classname="tests.test_outputs" name="test_passes" time="0.001" /><testcase classname="tests.test_outputs" name="test_sum" time="0.006"><failure message="AssertionError: one - two&#10;assert (1 + 1) == 3">tests/test_outputs.py:11: in test_sum
    assert 1 + 1 == 3, "one - two"
E   AssertionError: one - two
E   assert (1 + 1) == 3</failure></testcase><testcase classname="tests.test_outputs" name="test_text[a - b]" time="0.006"><failure message="AssertionError: assert 'a - b' == 'ok'&#10;  &#10;  - ok&#10;  + a - b">tests/test_outputs.py:15: in test_text
    assert text == "ok"
E   AssertionError: assert 'a - b' == 'ok'
E     
E     - ok
E     + a - b</failure></testcase><testcase classname="tests.test_outputs" name="test_text[ok]" time="0.001" /><testcase classname="tests.test_outputs.TestGroup" name="test_inner" time="0.000"><failure message="assert False">tests/test_outputs.py:19: in test_inner
    assert False
E   assert False</failure></testcase><testcase classname="tests.test_outputs" name="test_setup" time="0.001"><error message="failed on setup with &quot;RuntimeError: no database&quot;">tests/test_outputs.py:5: in broken
    raise RuntimeError("no database")
E   RuntimeError: no database</error></testcase><testcase classname="tests.test_outputs" name="test_known" time="0.001"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="tests.test_outputs" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/app/tests/test_outputs.py:28: unconditional skip</skipped></testcase></testsuite></testsuites>