"""The architectures of the sweep, each with the settings that make it small. PyTorch's environment imports this too.

They were chosen for how widely they are used, before any had been converted. Never remove one because it fails.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class Architecture(NamedTuple):
    library: Literal["timm", "transformers"]
    model: str  # timm's name for the model, or the name of its class in transformers
    takes: Literal["picture", "tokens", "sound"]
    shape: tuple[int, ...]  # of one sample, without the batch
    settings: dict[str, Any]
    extractor_settings: Mapping[str, Any] = {}  # for the feature extractor of a model that takes sound


VOCABULARY_SIZE = 200
SAMPLE_RATE = 16_000


def _timm(model: str, side: int = 64, **settings: Any) -> Architecture:
    return Architecture("timm", model, "picture", (3, side, side), settings)


def _vision(model: str, side: int = 64, **settings: Any) -> Architecture:
    return Architecture("transformers", model, "picture", (3, side, side), settings)


def _text(model: str, **settings: Any) -> Architecture:
    return Architecture("transformers", model, "tokens", (32,), {"vocab_size": VOCABULARY_SIZE, **settings})


def _audio(model: str, extractor_settings: dict[str, Any], **settings: Any) -> Architecture:
    return Architecture("transformers", model, "sound", (SAMPLE_RATE,), settings, extractor_settings)


_ONE_EACH = [1, 1, 1, 1]
_WIDTHS = [16, 32, 64, 128]
_TIMM_VIT: dict[str, Any] = {"img_size": 64, "embed_dim": 96, "depth": 2, "num_heads": 3}
# The second block of a stage is the one that shifts its windows.
_SWIN: dict[str, Any] = {"img_size": 64, "window_size": 4, "embed_dim": 32, "depths": [2, 2], "num_heads": [2, 4]}
_ENCODER: dict[str, Any] = {
    "hidden_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 384,
}
_VIT: dict[str, Any] = {**_ENCODER, "image_size": 64, "patch_size": 16}
_RESNET = {"embedding_size": 16, "hidden_sizes": _WIDTHS, "depths": _ONE_EACH}
_DETR: dict[str, Any] = {
    **{"d_model": 64, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 20},
    **{"encoder_ffn_dim": 128, "decoder_ffn_dim": 128, "encoder_attention_heads": 2, "decoder_attention_heads": 2},
}
_AST_SPECTROGRAM = {"max_length": 96, "num_mel_bins": 46}
_STAGES = ["stage1", "stage2", "stage3", "stage4"]

ARCHITECTURES = {
    # Convolutional networks
    "resnet": _timm("resnet50", layers=_ONE_EACH, channels=[16, 32, 64, 128]),
    "resnext": _timm("seresnext50_32x4d", layers=_ONE_EACH, channels=[32, 32, 64, 64], cardinality=8),
    "densenet": _timm("densenet121", growth_rate=8, block_config=[2, 2, 2, 2]),
    "inception_v3": _timm("inception_v3", 96),
    "mobilenet_v2": _timm("mobilenetv2_050"),
    "mobilenet_v3": _timm("mobilenetv3_small_050"),
    "mobilenet_v4": _timm("mobilenetv4_conv_small_050"),
    "efficientnet": _timm("tf_efficientnet_b0"),
    "regnet": _timm("regnety_002"),
    "ghostnet": _timm("ghostnet_050"),
    "convnext": _timm("convnext_tiny", depths=_ONE_EACH, dims=_WIDTHS),
    "convnext_v2": _timm("convnextv2_nano", depths=_ONE_EACH, dims=_WIDTHS),
    # Vision transformers
    "vit": _timm("vit_base_patch16_224", **_TIMM_VIT),
    "eva02": _timm("eva02_small_patch14_224", 56, **{**_TIMM_VIT, "img_size": 56}),
    "swin": _timm("swin_tiny_patch4_window7_224", **_SWIN),
    "swin_v2": _vision(
        "Swinv2ForImageClassification", image_size=64, window_size=4, embed_dim=32, depths=[2, 2], num_heads=[2, 4]
    ),
    "pvt_v2": _timm("pvt_v2_b0", depths=_ONE_EACH),
    "deit": _vision("DeiTForImageClassificationWithTeacher", **_VIT),
    "beit": _vision("BeitForImageClassification", **_VIT, use_relative_position_bias=True),
    "dinov2": _vision("Dinov2Model", 56, **{**_ENCODER, "image_size": 98, "patch_size": 14}),
    "clip_vision": _vision("CLIPVisionModelWithProjection", **_VIT, projection_dim=32),
    "siglip_vision": _vision("SiglipVisionModel", **_VIT),
    # Hybrids of the two
    "mobilevit": _timm("mobilevit_xxs", 128),
    "maxvit": _timm(
        "maxvit_tiny_tf_224", img_size=64, depths=[1, 1], embed_dim=[32, 64], stem_width=16, head_hidden_size=64
    ),
    "levit": _timm("levit_128s", 112, img_size=112, embed_dim=[64, 96], num_heads=[2, 3], depth=[1, 1]),
    "edgenext": _timm("edgenext_small", depths=[1, 2, 2, 2], dims=[16, 32, 48, 64]),
    "fastvit": _timm("fastvit_sa12", layers=_ONE_EACH, embed_dims=[16, 32, 64, 128]),
    "efficientvit": _timm("efficientvit_b0", depths=[1, 1, 1, 1, 1], head_widths=[64, 64]),
    # Text encoders
    "bert": _text("BertForSequenceClassification", **_ENCODER),
    "distilbert": _text("DistilBertForSequenceClassification", dim=96, n_layers=2, n_heads=3, hidden_dim=384),
    "xlm_roberta": _text("XLMRobertaForTokenClassification", **_ENCODER),
    "albert": _text("AlbertModel", **_ENCODER, embedding_size=32),
    "mpnet": _text("MPNetModel", **_ENCODER),
    "deberta_v3": _text(
        "DebertaV2ForSequenceClassification",
        **_ENCODER,
        pooler_hidden_size=96,
        relative_attention=True,
        position_buckets=16,
        pos_att_type=["p2c", "c2p"],
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        position_biased_input=False,
    ),
    "modernbert": _text(
        "ModernBertModel",
        **_ENCODER,
        local_attention=16,
        **{"pad_token_id": 0, "bos_token_id": 1, "cls_token_id": 1, "eos_token_id": 2, "sep_token_id": 2},
    ),
    "t5_encoder": _text("T5EncoderModel", d_model=96, d_kv=32, d_ff=384, num_layers=2, num_heads=3),
    # Detection, segmentation and depth
    "detr": _vision(
        "DetrForObjectDetection",
        128,
        **_DETR,
        backbone_config={"model_type": "resnet", **_RESNET, "out_features": _STAGES[-1:]},
    ),
    "rt_detr": _vision(
        "RTDetrForObjectDetection",
        128,
        **_DETR,
        backbone_config={"model_type": "rt_detr_resnet", **_RESNET, "out_features": _STAGES[1:]},
        encoder_in_channels=_WIDTHS[1:],
        encoder_hidden_dim=64,
        decoder_in_channels=[64, 64, 64],
    ),
    "yolos": _vision("YolosForObjectDetection", **{**_VIT, "image_size": [96, 128]}, num_detection_tokens=10),
    "segformer": _vision(
        "SegformerForSemanticSegmentation", depths=_ONE_EACH, hidden_sizes=[16, 32, 80, 128], decoder_hidden_size=64
    ),
    "upernet": _vision(
        "UperNetForSemanticSegmentation",
        128,
        backbone_config={
            "model_type": "convnext",
            "hidden_sizes": _WIDTHS,
            "depths": _ONE_EACH,
            "out_features": _STAGES,
        },
        hidden_size=32,
        use_auxiliary_head=False,
    ),
    "depth_anything": _vision(
        "DepthAnythingForDepthEstimation",
        56,
        backbone_config={
            **{"model_type": "dinov2", **_ENCODER, "num_hidden_layers": 4, "image_size": 56, "patch_size": 14},
            **{"out_features": _STAGES, "reshape_hidden_states": False},
        },
        reassemble_hidden_size=96,
        neck_hidden_sizes=[16, 32, 48, 64],
        fusion_hidden_size=32,
    ),
    # Audio encoders
    "wav2vec2": _audio("Wav2Vec2ForCTC", {}, **_ENCODER, conv_dim=[32] * 7, num_conv_pos_embeddings=16),
    "whisper_encoder": _audio(
        "WhisperForAudioClassification",
        {"chunk_length": 1},
        **{"d_model": 96, "encoder_layers": 2, "encoder_attention_heads": 3, "encoder_ffn_dim": 384},
        max_source_positions=50,
    ),
    "ast": _audio("ASTForAudioClassification", _AST_SPECTROGRAM, **_ENCODER, **_AST_SPECTROGRAM),
}
