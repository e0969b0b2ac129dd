"""Metacognition: how confidence is asked for, knowing what one knows, and neurofeedback."""
