"""Response models, and the tasks that combine them with statistics."""
