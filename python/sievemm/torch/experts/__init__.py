"""The experts of a mixture. `layer.py` has the module, and `in_model.py` puts it in the place of transformers' own."""
