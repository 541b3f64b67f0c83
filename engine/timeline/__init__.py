"""From records to the inputs of each panel, whatever the format that they came in and the order of their arrival."""
