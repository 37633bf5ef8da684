<?xml version="1.0" encoding="utf-8"?>
<testsuites>
<testsuite disabled="0" errors="0" failures="2" name="s1" skipped="0" tests="15" time="0">
  <properties>
    <property name="score" value="83.02" />
    <property name="max_score" value="100" />
    <property name="points:correctness[2x2x2]" value="5" />
    <property name="max_points:correctness[2x2x2]" value="5" />
    <property name="points:correctness[64x32x192]" value="5" />
    <property name="max_points:correctness[64x32x192]" value="5" />
    <property name="points:correctness[134x70x38]" value="5" />
    <property name="max_points:correctness[134x70x38]" value="5" />
    <property name="points:correctness[6x512x74]" value="5" />
    <property name="max_points:correctness[6x512x74]" value="5" />
    <property name="points:correctness[512x64x512]" value="5" />
    <property name="max_points:correctness[512x64x512]" value="5" />
    <property name="points:correctness[hidden-1]" value="5" />
    <property name="max_points:correctness[hidden-1]" value="5" />
    <property name="points:correctness[hidden-2]" value="5" />
    <property name="max_points:correctness[hidden-2]" value="5" />
    <property name="points:correctness[hidden-3]" value="5" />
    <property name="max_points:correctness[hidden-3]" value="5" />
    <property name="points:sanitizer" value="10" />
    <property name="max_points:sanitizer" value="10" />
    <property name="points:coalescing" value="10" />
    <property name="max_points:coalescing" value="10" />
    <property name="points:traffic" value="5.78" />
    <property name="max_points:traffic" value="10" />
    <property name="points:bank_conflicts" value="10" />
    <property name="max_points:bank_conflicts" value="10" />
    <property name="points:speed" value="7.24" />
    <property name="max_points:speed" value="10" />
    <property name="points:launch" value="5" />
    <property name="max_points:launch" value="5" />
    <property name="points:occupancy" value="5" />
    <property name="max_points:occupancy" value="5" />
  </properties>
  <testcase name="correctness[2x2x2]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[64x32x192]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[134x70x38]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[6x512x74]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[512x64x512]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[hidden-1]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[hidden-2]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[hidden-3]" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="sanitizer" classname="s1">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="coalescing" classname="s1">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="traffic" classname="s1">
    <failure type="failure" message="1,581,056 sectors, against a budget of 450,000 (no points from 8,900,000).">1,581,056 sectors, against a budget of 450,000 (no points from 8,900,000).
rmm.py:14 reads b[...] with 1,048,576 sectors, 256 times the whole array. Load a tile into shared memory once, and let the whole block reuse it.
rmm.py:14 reads a[...] with 524,288 sectors, 128 times the whole array. Load a tile into shared memory once, and let the whole block reuse it.</failure>
    <system-out>Points: 5.78 / 10</system-out>
  </testcase>
  <testcase name="bank_conflicts" classname="s1">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="speed" classname="s1">
    <failure type="failure" message="75,079 ns, against a budget of 55,000 (no points from 170,000).">75,079 ns, against a budget of 55,000 (no points from 170,000).
Spread evenly over the SMs of lecture, the work of rmm_kernel takes 75.1 us, bound by integer and index arithmetic. Most goes to rmm.py:14 (70%), rmm.py:13 (29%).</failure>
    <system-out>Points: 7.24 / 10</system-out>
  </testcase>
  <testcase name="launch" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="occupancy" classname="s1">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
</testsuite>
<testsuite disabled="0" errors="0" failures="0" name="s2" skipped="0" tests="15" time="0">
  <properties>
    <property name="score" value="100" />
    <property name="max_score" value="100" />
    <property name="points:correctness[2x2x2]" value="5" />
    <property name="max_points:correctness[2x2x2]" value="5" />
    <property name="points:correctness[64x32x192]" value="5" />
    <property name="max_points:correctness[64x32x192]" value="5" />
    <property name="points:correctness[134x70x38]" value="5" />
    <property name="max_points:correctness[134x70x38]" value="5" />
    <property name="points:correctness[6x512x74]" value="5" />
    <property name="max_points:correctness[6x512x74]" value="5" />
    <property name="points:correctness[512x64x512]" value="5" />
    <property name="max_points:correctness[512x64x512]" value="5" />
    <property name="points:correctness[hidden-1]" value="5" />
    <property name="max_points:correctness[hidden-1]" value="5" />
    <property name="points:correctness[hidden-2]" value="5" />
    <property name="max_points:correctness[hidden-2]" value="5" />
    <property name="points:correctness[hidden-3]" value="5" />
    <property name="max_points:correctness[hidden-3]" value="5" />
    <property name="points:sanitizer" value="10" />
    <property name="max_points:sanitizer" value="10" />
    <property name="points:coalescing" value="10" />
    <property name="max_points:coalescing" value="10" />
    <property name="points:traffic" value="10" />
    <property name="max_points:traffic" value="10" />
    <property name="points:bank_conflicts" value="10" />
    <property name="max_points:bank_conflicts" value="10" />
    <property name="points:speed" value="10" />
    <property name="max_points:speed" value="10" />
    <property name="points:launch" value="5" />
    <property name="max_points:launch" value="5" />
    <property name="points:occupancy" value="5" />
    <property name="max_points:occupancy" value="5" />
  </properties>
  <testcase name="correctness[2x2x2]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[64x32x192]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[134x70x38]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[6x512x74]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[512x64x512]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[hidden-1]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[hidden-2]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="correctness[hidden-3]" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="sanitizer" classname="s2">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="coalescing" classname="s2">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="traffic" classname="s2">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="bank_conflicts" classname="s2">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="speed" classname="s2">
    <system-out>Points: 10 / 10</system-out>
  </testcase>
  <testcase name="launch" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
  <testcase name="occupancy" classname="s2">
    <system-out>Points: 5 / 5</system-out>
  </testcase>
</testsuite>
<testsuite disabled="0" errors="0" failures="0" name="s3" skipped="1" tests="1" time="0">
  <testcase name="submission" classname="s3">
    <skipped type="skipped" message="missing: there is no rmm.py or rmm.cu; it holds notes.txt" />
  </testcase>
</testsuite>
</testsuites>
