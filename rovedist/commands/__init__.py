"""One function per command: it opens the run, computes, writes and reports."""
