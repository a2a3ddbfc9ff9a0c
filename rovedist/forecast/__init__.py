"""Where simulated animals go from release sites or from their last fix."""
