"""What depends on the private parts of Lightning, accelerate, Ray Train and Hugging Face."""
