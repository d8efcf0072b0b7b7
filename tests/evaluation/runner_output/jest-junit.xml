<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="5" failures="3" errors="0" time="2.147">
  <testsuite name="cart" errors="0" failures="3" skipped="1" timestamp="2026-12-31T05:08:15" time="1.566" tests="5">
    <testcase classname="cart adds" name="cart adds" time="0.002">
    </testcase>
    <testcase classname="cart takes 10% off" name="cart takes 10% off" time="0.001">
      <failure>Error: wrong total
    at Object.&lt;anonymous&gt; (/app/a.test.js:3:37)
    at Promise.then.completed (/app/node_modules/jest-circus/build/utils.js:298:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/utils.js:231:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/run.js:316:40)
    at _runTest (/app/node_modules/jest-circus/build/run.js:252:3)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:126:9)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:121:9)
    at run (/app/node_modules/jest-circus/build/run.js:71:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapterInit.js:122:21)
    at jestAdapter (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapter.js:79:19)
    at runTestInternal (/app/node_modules/jest-runner/build/runTest.js:367:16)
    at runTest (/app/node_modules/jest-runner/build/runTest.js:444:34)</failure>
    </testcase>
    <testcase classname="cart when empty costs nothing" name="cart when empty costs nothing" time="0.008">
      <failure>Error: 1) no
    at Object.&lt;anonymous&gt; (/app/a.test.js:4:68)
    at Promise.then.completed (/app/node_modules/jest-circus/build/utils.js:298:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/utils.js:231:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/run.js:316:40)
    at _runTest (/app/node_modules/jest-circus/build/run.js:252:3)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:126:9)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:121:9)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:121:9)
    at run (/app/node_modules/jest-circus/build/run.js:71:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapterInit.js:122:21)
    at jestAdapter (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapter.js:79:19)
    at runTestInternal (/app/node_modules/jest-runner/build/runTest.js:367:16)
    at runTest (/app/node_modules/jest-runner/build/runTest.js:444:34)</failure>
    </testcase>
    <testcase classname="cart later" name="cart later" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" stands alone" name=" stands alone" time="0">
      <failure>Error: no
    at Object.&lt;anonymous&gt; (/app/a.test.js:7:34)
    at Promise.then.completed (/app/node_modules/jest-circus/build/utils.js:298:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/utils.js:231:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/run.js:316:40)
    at _runTest (/app/node_modules/jest-circus/build/run.js:252:3)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:126:9)
    at run (/app/node_modules/jest-circus/build/run.js:71:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapterInit.js:122:21)
    at jestAdapter (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapter.js:79:19)
    at runTestInternal (/app/node_modules/jest-runner/build/runTest.js:367:16)
    at runTest (/app/node_modules/jest-runner/build/runTest.js:444:34)</failure>
    </testcase>
  </testsuite>
</testsuites>