"""The built-in learners. They use the same interface as plug-ins."""
