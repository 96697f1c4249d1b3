"""What numpy, torch, Pillow and albucore do with an array, recorded without its values."""
