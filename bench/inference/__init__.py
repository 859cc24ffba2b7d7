"""Times whole models in inference, beside Inductor."""
