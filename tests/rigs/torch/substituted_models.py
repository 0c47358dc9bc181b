"""Models with the ops that litepick substitutes. exports.py exports them.

A conversion takes some ten seconds, so each model has many forms of one kind of op, with an output for each form.
"""

import math

import torch
from litert_torch.quantize.pt2e_quantizer import PT2EQuantizer, get_symmetric_quantization_config
from torch import nn
from torch.nn import functional
from torchao.quantization.pt2e import MinMaxObserver, PlaceholderObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import QuantizationAnnotation, QuantizationSpec, Quantizer

ROWS = 64


class Pictures(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow, self.locate = nn.Conv2d(4, 2, 3, padding=1), nn.Linear(4, 6)
        self.register_buffer("fixed_grid", torch.randn(1, 3, 3, 2))
        self.planes = nn.ModuleDict(
            {
                "doubling": nn.ConvTranspose2d(4, 3, 3, 2, 1, output_padding=1),
                "unpadded": nn.ConvTranspose2d(4, 3, (2, 3), (3, 2), (0, 1), output_padding=(2, 0)),
                "grouped": nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
                "depthwise": nn.ConvTranspose2d(4, 4, 4, 2, 1, groups=4, bias=False),
                "dilated": nn.ConvTranspose2d(4, 2, 3, 2, 5, output_padding=1, dilation=2),
                "padded": nn.ConvTranspose2d(4, 2, 5, 2, 1),
            }
        )
        self.lines = nn.ModuleDict(
            {
                "line": nn.ConvTranspose1d(4, 3, 5, 4, 2, output_padding=3),
                "grouped_line": nn.ConvTranspose1d(4, 4, 3, 2, 1, output_padding=1, groups=2),
            }
        )

    def forward(self, x):
        grid = 3 * self.flow(x).permute(0, 2, 3, 1)
        theta = self.locate(x.mean((2, 3))).view(1, 2, 3) + torch.eye(2, 3)
        volume = x.view(1, 2, 2, 7, 10)
        return {
            **{name: layer(x) for name, layer in self.planes.items()},
            **{name: layer(x.flatten(2)) for name, layer in self.lines.items()},
            "warped": functional.grid_sample(x, grid, align_corners=False),
            "border": functional.grid_sample(x, self.fixed_grid, "nearest", "border", align_corners=False),
            "reflected": functional.grid_sample(
                x.view(2, 2, 7, 10), grid.reshape(2, 5, 7, 2), "bilinear", "reflection", True
            ),
            "affine": functional.affine_grid(theta, [1, 4, 5, 6], align_corners=False),
            "average": functional.adaptive_avg_pool2d(x, (3, 4)),
            "average_line": functional.adaptive_avg_pool1d(x.flatten(2), 8),
            "maximum": functional.adaptive_max_pool2d(x, (3, 5)),
            "overhanging_maximum": functional.max_pool2d(x, 3, 2, ceil_mode=True),
            "average_padded_across": functional.avg_pool2d(x, 3, 1, (0, 1), count_include_pad=False),
            "nearest_by_a_fraction": functional.interpolate(x, scale_factor=(2.1, 1.25)),
            "bilinear_by_a_fraction": functional.interpolate(x, scale_factor=0.5, mode="bilinear"),
            "volume_average": functional.avg_pool3d(volume, 2).flatten(1),
            "volume_maximum": functional.max_pool3d(volume, (2, 3, 3), 2, (0, 1, 1)).flatten(1),
            "volume_adaptive": functional.adaptive_avg_pool3d(volume, (1, 2, 3)).flatten(1),
        }


class Sounds(nn.Module):
    def __init__(self):
        super().__init__()
        self.mask = nn.Conv1d(33, 33, 1)
        self.filter = nn.Parameter(torch.randn(30, 11, dtype=torch.complex64))
        self.register_buffer("window", torch.hann_window(64))

    def forward(self, x):
        spectrum = torch.stft(x, 64, 16, window=self.window, return_complex=True)
        masked = spectrum * self.mask(spectrum.abs().log1p()).sigmoid()
        with torch.no_grad():
            window = torch.hamming_window(300)
            long = torch.stft(x, 400, 90, 300, window, center=False, normalized=True, return_complex=True)
        rebuilt = torch.polar(spectrum.abs().sqrt(), spectrum.angle())
        long = long.reshape(1, -1)
        long /= 2
        lowest = torch.zeros(spectrum.shape, dtype=torch.complex64)
        lowest[:, :5] = spectrum[:, :5]
        table = x.view(1, 30, 20)
        return {
            "denoised": torch.istft(masked, 64, 16, window=self.window, length=600),
            "lowest": lowest.imag,
            "power": long.abs() ** 2,
            "rebuilt": torch.istft(rebuilt, 64, 40, 50, normalized=True),
            "parts": torch.view_as_real(torch.stft(x, 32, 1, onesided=False, return_complex=True)[..., :9]),
            "whole": torch.fft.irfft(spectrum[:, :30, 0] * (1 + 2j), n=135),
            "filtered": torch.fft.irfft2(torch.fft.rfft2(table, norm="ortho") * self.filter, norm="ortho"),
        }


class Masks(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 16)
        layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.register_buffer("causal", torch.full((12, 12), -math.inf).triu(1))

    def forward(self, ids):
        x, is_padding = self.table(ids), ids == 0
        scores, heads = x @ x.transpose(1, 2) / 16, x[:, None] / 4
        padding = torch.zeros(ids.shape).masked_fill(is_padding, -math.inf)
        # A padded query sees no key under this mask. A finite mask then gives every key the same weight.
        pairs = (~is_padding[:, None] & ~is_padding[:, :, None]).float()
        return {
            "positions": x + (1 / 10000 ** (torch.arange(16, dtype=torch.float64) / 16)).sin().to(x.dtype),
            "mixed_bits": ((ids * 2654435761) ^ (ids.flip(1) * 805459861)) % 4096 >> 2,
            "encoder": self.encoder(x, mask=self.causal, src_key_padding_mask=padding, is_causal=False),
            "weights": self.attention(x, x, x, key_padding_mask=is_padding)[1],
            "causal": functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
            "filled": (scores.masked_fill(is_padding[:, None], -math.inf) / 2).softmax(-1),
            "added": (scores + (1 - pairs) * -1e9).softmax(-1),
            "lowest": functional.scaled_dot_product_attention(
                heads, heads, heads, (1 - pairs[:, None]) * torch.finfo(torch.float32).min
            ),
        }


class LargeScores(nn.Module):
    """Its scores grow with its input, and pass any mask that fits in fp16."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.register_buffer("causal", torch.full((6, 6), -math.inf).triu(1))

    def forward(self, x):
        scores, heads, is_hidden = -(x @ x.transpose(1, 2)), x[:, None], x[:, None, :, 0] < 0
        attend = functional.scaled_dot_product_attention
        weights = scores.masked_fill(is_hidden, -math.inf).softmax(-1)
        return {
            "added": (scores + self.causal).softmax(-1),
            "filled": (scores.masked_fill(is_hidden, -1e9) / 2).softmax(-1),
            "without_nan": weights.nan_to_num(),
            # The model's own constant must not clash with the mask that the substitute makes.
            "causal": attend(heads, heads * torch.tensor([-1.0]), heads, is_causal=True),
            "bools": attend(heads, -heads, heads, ~is_hidden[:, None]),
            "layer": self.attention(x, x, x, attn_mask=self.causal, need_weights=False)[0],
            "weights": self.attention(x, x, x, attn_mask=self.causal)[1],
        }


class Bits(nn.Module):
    """It reads the high bits of a product, and takes no remainder of it."""

    def forward(self, ids):
        product = ids * 6364136223846793005
        mixed = product ^ (product >> 33)
        in_place = ids * 0x9E3779B97F4A7C15
        in_place ^= ids * 805459861
        in_place >>= 20
        in_place += 2**40
        in_place &= 2**41 - 1
        in_place //= 3**15
        return {
            "in_place": in_place,
            "polynomial": (ids * 31 ** torch.arange(12)).sum(1) >> 50,
            "absolute": product.abs() >> 50,
            "shifted": mixed >> 50,
            "divided": product // 6000000042 & 4095,
            "by_tensor": product // torch.tensor([2**50 + 1]),
            "truncated": torch.div(product, 10**16, rounding_mode="trunc"),
            "masked": ((mixed | ids) & 0xFFFFFFFFFF) >> 28,
            "temperature": ((ids & 7) / 1e5 * -1e5).softmax(-1),
        }


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 32, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 24, num_layers=2)
        self.projected = nn.LSTM(6, 16, bias=False, proj_size=8, batch_first=True)
        self.plain = nn.RNN(6, 8, nonlinearity="relu", batch_first=True)
        self.short = nn.GRU(6, 8, batch_first=True)

    def forward(self, x):
        sequence, (hidden, memory) = self.lstm(x)
        return {
            "sequence": sequence,
            "hidden": hidden.flatten()[None],
            "memory": memory.flatten()[None],
            "gru": self.gru(x.transpose(0, 1), x[:, :8].reshape(2, 1, 24))[1].flatten()[None],
            "projected": self.projected(x)[0],
            "plain": self.plain(x)[0][:, -1],
            "short": self.short(x[:, :2])[0],
        }


class Hashed(nn.Module):
    """It also writes to two of its own tensors, which carry nothing from one call to the next."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(997, 8)
        self.register_buffer("scale", torch.rand(8))
        self.register_buffer("offset", torch.randn(8))

    def forward(self, ids):
        first, second = ids[:, :-1], ids[:, 1:]
        with torch.no_grad():
            self.scale.copy_(self.scale * 1)
            self.offset.clamp_(-0.5, 0.5)
        wrapped = (first * 6364136223846793005 + 1442695040888963407) * second - (second << 40)
        return {
            "pairs": self.table((first * 1000003 + second) % 997).mean(1) * self.scale + self.offset,
            "buckets": wrapped % 1000003,
            "sum": (ids * torch.arange(10**6, 10**6 + 12)).sum(1) % 1009 & 255,
        }


class EveryLayer(Quantizer):
    """Quantizes convolutions and linear layers as other backends' quantizers do. litert-torch's own cannot train."""

    def __init__(self, activation, weight):
        super().__init__()
        self.activation, self.weight = activation, weight

    def annotate(self, model):
        output = None if self.activation.is_dynamic else self.activation
        for node in model.graph.nodes:
            if node.target in (torch.ops.aten.conv2d.default, torch.ops.aten.linear.default):
                operands = {node.args[0]: self.activation, node.args[1]: self.weight}
                is_last = node.target is torch.ops.aten.linear.default
                annotation = QuantizationAnnotation(operands, output if is_last else None, _annotated=True)
                node.meta["quantization_annotation"] = annotation
            elif node.target is torch.ops.aten.relu.default:
                node.meta["quantization_annotation"] = QuantizationAnnotation({}, output, _annotated=True)
        return model

    def validate(self, model):
        pass


class Branches(nn.ModuleDict):
    def forward(self, x):
        return {name: branch(x) for name, branch in self.items()}

    def eval(self):
        return self  # a module that PT2E made refuses this call


def litert_quantizer(**settings):
    return PT2EQuantizer().set_global(get_symmetric_quantization_config(**settings))


def quantized(x, quantizer, *, folded=True, trained=False):
    norm = [nn.BatchNorm2d(8)] if trained else []
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), *norm, nn.ReLU(), nn.Flatten(), nn.Linear(128, 16))
    model = torch.export.export(model.train(trained), (x[:1].clone(),)).module()
    model = (prepare_qat_pt2e if trained else prepare_pt2e)(model, quantizer)
    for row in x[:16]:
        model(row[None])
    return convert_pt2e(model, fold_quantize=folded)


def static(x):
    training = get_symmetric_quantization_config(is_per_channel=True, is_qat=True)
    unsigned = QuantizationSpec(torch.uint8, MinMaxObserver, 0, 255, torch.per_tensor_affine)
    return Branches(
        {
            "folded": quantized(x, litert_quantizer(is_per_channel=True)),
            "unfolded": quantized(x, litert_quantizer(is_per_channel=True), folded=False),
            "unsigned": quantized(x, EveryLayer(unsigned, get_symmetric_quantization_config().weight)),
            "trained": quantized(x, EveryLayer(training.input_activation, training.weight), trained=True),
        }
    )


def dynamic(x):
    chosen = QuantizationSpec(torch.int8, PlaceholderObserver, -128, 127, torch.per_tensor_affine, is_dynamic=True)
    return Branches(
        {
            "folded": quantized(x, litert_quantizer(is_per_channel=True, is_dynamic=True)),
            "unfolded": quantized(x, litert_quantizer(is_dynamic=True), folded=False),
            "chosen": quantized(x, EveryLayer(chosen, get_symmetric_quantization_config(is_per_channel=True).weight)),
        }
    )


def trained_scales(branches):
    scales = [
        scale for name, buffer in branches.named_buffers() if "scale" in name for scale in buffer.flatten().tolist()
    ]
    for branch in branches.values():
        scales += [node.args[1] for node in branch.graph.nodes if "quantize_per_tensor" in str(node.target)]
    return scales


def padded_ids():
    return torch.randint(1, 50, (ROWS, 12)) * (torch.arange(12) < torch.randint(3, 13, (ROWS, 1)))


def rows_of_every_size():
    x = torch.randn(ROWS, 6, 4) * torch.tensor([1.0, 2000.0]).repeat(ROWS // 2)[:, None, None]
    x[:2, :, 0] = -x[:2, :, 0].abs()  # `LargeScores` hides every key of these rows
    return x


# For each model: the name of its input, a function that draws the samples, and a function that makes it from those.
MODELS = {
    "pictures": ("x", lambda: torch.randn(ROWS, 4, 7, 10), lambda _: Pictures()),
    "sounds": ("x", lambda: torch.randn(ROWS, 600), lambda _: Sounds()),
    "masks": ("ids", padded_ids, lambda _: Masks()),
    "large_scores": ("x", rows_of_every_size, lambda _: LargeScores()),
    "bits": ("ids", lambda: torch.randint(30000, (ROWS, 12)), lambda _: Bits()),
    "recurrent": ("x", lambda: torch.randn(ROWS, 20, 6), lambda _: Recurrent()),
    "hashed": ("ids", lambda: torch.randint(30000, (ROWS, 12)), lambda _: Hashed()),
    "static": ("x", lambda: torch.randn(ROWS, 3, 8, 8), static),
    "dynamic": ("x", lambda: torch.randn(ROWS, 3, 8, 8), dynamic),
}
