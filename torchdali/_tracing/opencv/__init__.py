"""Records the functions of OpenCV on images of bytes. docs/opencv.md lists them."""
