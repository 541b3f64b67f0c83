"""What a ward sees without any model of risk: NEWS2 and critical values."""
