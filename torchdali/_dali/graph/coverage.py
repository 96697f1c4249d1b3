"""The operators of DALI 2.4 that torchdali does not have."""

_MISSING = """
readers.caffe readers.caffe2 readers.nemo_asr
readers.video readers.video_resize
decoders.inflate decoders.numpy decoders.video
bbox_paste bbox_rotate
segmentation.random_mask_pixel
segmentation.select_masks
batch_permutation permute_batch random_crop_generator tensor_resize
grid_mask jitter multi_paste sphere water clahe debayer filter jpeg_compression_distortion laplacian
element_extract optical_flow sequence_rearrange dl_tensor_python_function dump_image
experimental.dilate experimental.erode experimental.inputs.video experimental.median_blur
experimental.readers.fits experimental.readers.video experimental.remap experimental.resize
experimental.warp_perspective
"""
_MISSING_OLD_NAMES = """
caffe2_reader caffe_reader nemo_asr_reader
readers.sequence sequence_reader ssd_random_crop video_reader video_reader_resize
experimental.debayer experimental.decoders.video experimental.filter
experimental.inflate experimental.tensor_resize
"""
MISSING = _MISSING.split()
MISSING_OLD_NAMES = _MISSING_OLD_NAMES.split()
