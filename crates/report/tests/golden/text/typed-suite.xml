<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="perfsect" tests="6" failures="2" errors="1" skipped="1">
    <testcase classname="perfsect" name="sort" time="0.000">
      <failure message="slower 1.50× (1.45–1.55)">slower 1.50× (1.45–1.55)
Cause: harmful pass `tree-slp1` in `exchange`
Unexplained: 20%.
Proven on fresh pairs: each verdict, and each benchmark&apos;s place under a cause unless it says otherwise. Estimated: the geometric means, the shares and the costs.</failure>
    </testcase>
    <testcase classname="perfsect" name="merge" time="0.000">
      <failure message="slower 1.30× (1.25–1.35)">slower 1.30× (1.25–1.35)
Cause: harmful pass `tree-slp1` in `exchange`
Unexplained: 50%. The investigation ended before its turn to be searched.
Proven on fresh pairs: each verdict, and each benchmark&apos;s place under a cause unless it says otherwise. Estimated: the geometric means, the shares and the costs.</failure>
    </testcase>
    <testcase classname="perfsect" name="blend &lt;b&gt;|*" time="0.000">
      <system-out>faster 0.70× (0.65–0.75)</system-out>
    </testcase>
    <testcase classname="perfsect" name="hash" time="0.000">
      <system-out>no change same code</system-out>
    </testcase>
    <testcase classname="perfsect" name="walk" time="0.000">
      <skipped message="inconclusive 1.000× (0.950–1.050)">inconclusive 1.000× (0.950–1.050)
It is unlikely to hide a slowdown. --settle measures until it has a verdict.</skipped>
    </testcase>
    <testcase classname="perfsect" name="crash" time="0.000">
      <error message="broken">broken
with gcc-12, the benchmark was killed by SIGSEGV</error>
    </testcase>
  </testsuite>
</testsuites>
