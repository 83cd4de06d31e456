"""The folder that `evaluate.load` takes. Only it imports the script inside."""
