"""The Pipeline API's data: batches of samples of unequal shapes, and the kernels over them."""
