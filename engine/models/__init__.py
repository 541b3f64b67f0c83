"""One model interface over interchangeable scorers.

numpy and ONNX Runtime are imported where they are used: each starts threads, and one nomogram call needs neither.
"""
