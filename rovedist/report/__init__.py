"""KernelInputs, figures, maps and the HTML report."""
