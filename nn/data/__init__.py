"""The rows that a model is given: checked, labelled, mapped from files and dealt into batches."""
