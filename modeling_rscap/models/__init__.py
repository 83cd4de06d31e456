"""The code that is copied into every model folder. Files here import only their siblings."""
