"""The default model, `covid-pooled`."""
