"""The models that find text, screens and speech, and watch an endoscope."""
