"""An agent to try Proctor on, with its agent file and a suite."""
