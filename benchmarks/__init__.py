"""Speed, memory and the calibration of `diff`, measured side by side. See docs/performance.md."""
