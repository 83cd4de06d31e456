"""RSICD from a local folder. Its authors state no licence: treat it as for research only."""

from modeling_rscap.data.builder import CaptionBuilder


class Rsicd(CaptionBuilder):
    """Five captions, often repeated, for each 224-pixel tile from four map services."""

    title = "RSICD"
    folder = "RSICD"
    annotation_file = "dataset_rsicd.json"
    image_folder = "RSICD_images"
    image_count = 10921
    homepage = "https://github.com/201528014227051/RSICD_optimal"
    citation = (
        "Xiaoqiang Lu, Binqiang Wang, Xiangtao Zheng and Xuelong Li. "
        "Exploring models and data for remote sensing image caption generation. "
        "IEEE Transactions on Geoscience and Remote Sensing 56(4), 2018."
    )
