"""The interfaces of models, tasks and designs, and the simulator and likelihood built on them."""
