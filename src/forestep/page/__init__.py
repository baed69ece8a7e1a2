"""The live page. `watching` and `process` run beside the loop, and all the rest in the page's separate process."""
