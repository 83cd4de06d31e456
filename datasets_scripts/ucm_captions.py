"""UCM-Captions from a local folder. Its authors state no licence: treat it as for research only."""

from modeling_rscap.data.builder import CaptionBuilder


class UcmCaptions(CaptionBuilder):
    """Five captions for each 256-pixel tile of UC Merced Land Use (Yang and Newsam, 2010)."""

    title = "UCM-Captions"
    folder = "UCM_captions"
    annotation_file = "dataset.json"
    image_folder = "imgs"
    image_count = 2100
    homepage = "https://github.com/201528014227051/RSICD_optimal"
    citation = (
        "Bo Qu, Xuelong Li, Dacheng Tao and Xiaoqiang Lu. "
        "Deep semantic understanding of high resolution remote sensing image. CITS 2016."
    )
