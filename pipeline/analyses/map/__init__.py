"""Parameter space partitioning: which patterns a model shows, over how much of its ranges."""
