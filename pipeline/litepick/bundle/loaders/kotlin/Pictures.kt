// Pictures

import android.graphics.Bitmap
import android.os.Build
import kotlin.math.abs
import kotlin.math.floor
import kotlin.math.round
import org.json.JSONObject

// Pillow resized the samples. It keeps 22 bits of each weight, and rounds to whole levels after each axis. Rounding in
// the same way gives the same pixels, except in a tall, narrow picture, which Pillow may resize vertically first.
private const val WEIGHT_STEPS = 1 shl 22

/**
 * Says which part of the picture fills which part of the input, along one axis and in pixels. `kept` is the length of
 * the picture's centred part that is used, and `filled` is the length of the input's centred part that is not padding.
 */
private class Span(val pictureSize: Int, val kept: Double, val inputSize: Int, val filled: Int) {
    val croppedBefore = (pictureSize - kept) / 2
    val paddingBefore = round((inputSize - filled) / 2.0).toInt()

    /** Turns a position that is a share of the input into the nearest position in the picture. */
    fun inPicture(share: Float): Float {
        val position = croppedBefore + (share.toDouble() * inputSize - paddingBefore) * kept / filled
        return position.coerceIn(0.0, pictureSize.toDouble()).toFloat()
    }
}

/** Returns the horizontal and the vertical span. */
private fun placement(picture: Bitmap, image: JSONObject): Pair<Span, Span> {
    val (width, height) = picture.width.toDouble() to picture.height.toDouble()
    val (inputWidth, inputHeight) = image.getInt("width") to image.getInt("height")
    var (keptWidth, keptHeight) = width to height
    var (filledWidth, filledHeight) = inputWidth to inputHeight
    when (val resize = image.getString("resize")) {
        "stretch" -> Unit
        "crop" -> {
            val fraction = image.optDouble("crop_fraction", 1.0)
            keptWidth = minOf(width, height * inputWidth / inputHeight) * fraction
            keptHeight = minOf(height, width * inputHeight / inputWidth) * fraction
        }
        "pad" -> {
            filledWidth = round(width / height * inputHeight).toInt().coerceIn(1, inputWidth)
            filledHeight = round(height / width * inputWidth).toInt().coerceIn(1, inputHeight)
        }
        else -> error("This loader does not know the resize mode $resize.")
    }
    val across = Span(picture.width, keptWidth, inputWidth, filledWidth)
    return across to Span(picture.height, keptHeight, inputHeight, filledHeight)
}

private fun pictureValues(picture: Bitmap, image: JSONObject): FloatArray {
    val order = when (val name = image.getString("channels")) {
        "grey" -> listOf(0)
        "rgb" -> listOf(0, 1, 2)
        "bgr" -> listOf(2, 1, 0)
        "rgba" -> listOf(0, 1, 2, 3)
        else -> error("This loader cannot prepare $name pictures.")
    }
    // ImageDecoder gives bitmaps in GPU memory, whose pixels cannot be read.
    val inGpuMemory = Build.VERSION.SDK_INT >= 26 && picture.config == Bitmap.Config.HARDWARE
    val readable = if (inGpuMemory) picture.copy(Bitmap.Config.ARGB_8888, false) else picture
    val (width, height) = image.getInt("width") to image.getInt("height")
    val pixels = resized(readable, order.size, image)
    if (inGpuMemory) readable.recycle()

    fun perChannel(key: String, default: Double) = order.indices.map { channel ->
        image.optJSONArray(key)?.let { it.getDouble(channel % it.length()) } ?: default
    }
    val (mean, std) = perChannel("mean", 0.0) to perChannel("std", 1.0)
    val (black, white) = List(2) { image.getJSONArray("range").getDouble(it) }
    val planar = image.getString("layout") == "nchw"
    return FloatArray(pixels.size) { position ->
        val channel = if (planar) position / (width * height) else position % order.size
        val pixel = if (planar) position % (width * height) else position / order.size
        val value = black + (white - black) * pixels[pixel * order.size + order[channel]] / 255
        ((value - mean[channel]) / std[channel]).toFloat()
    }
}

/**
 * Returns the resized pixels as values from 0 to 255, with the channels interleaved. Bitmap's own scaling is not used
 * because it skips pixels when it shrinks a picture, while the samples were scaled with all of theirs.
 */
private fun resized(picture: Bitmap, channels: Int, image: JSONObject): DoubleArray {
    val (across, down) = placement(picture, image)
    val (columns, rows) = filters(across) to filters(down)
    val stride = columns.size * channels
    val narrowed = FloatArray(picture.height * stride)
    val colours = IntArray(picture.width)
    val line = IntArray(picture.width * channels)
    val background = if (channels == 4) 0 else backgroundFor(picture)
    for (y in 0 until picture.height) {
        picture.getPixels(colours, 0, picture.width, 0, y, picture.width, 1)
        colours.forEachIndexed { x, argb -> unpack(argb, background, channels, line, x * channels) }
        for (at in 0 until stride) {
            narrowed[y * stride + at] = columns[at / channels].sum { line[it * channels + at % channels].toDouble() }
        }
    }
    val result = DoubleArray(rows.size * stride) { at ->
        rows[at / stride].sum { narrowed[it * stride + at % stride].toDouble() }.toDouble()
    }
    return DoubleArray(result.size) { at ->
        val alpha = if (channels == 4 && at % 4 != 3) result[at or 3] else 0.0
        round(if (alpha > 0) result[at] * 255 / alpha else result[at])
    }
}

/**
 * Returns one channel of a pixel after blending it with a grey background. `shift` is the channel's bit position in
 * `argb`.
 */
private fun levelOn(background: Int, argb: Int, shift: Int): Int {
    val alpha = argb ushr 24
    return ((argb shr shift and 255) * alpha + background * (255 - alpha) + 127) / 255
}

/**
 * Returns the grey level to put behind transparent parts. That is white, or black if the drawing is itself all white
 * and would vanish.
 */
private fun backgroundFor(picture: Bitmap): Int {
    val colours = IntArray(picture.width)
    var isDrawn = false
    for (y in 0 until picture.height) {
        picture.getPixels(colours, 0, picture.width, 0, y, picture.width, 1)
        for (argb in colours) {
            for (shift in 0..16 step 8) {
                if (levelOn(255, argb, shift) < 240) return 255
                if (levelOn(0, argb, shift) >= 128) isDrawn = true
            }
        }
    }
    return if (isDrawn) 0 else 255
}

/**
 * Writes one pixel's channels into `line`. For a model that takes alpha the background is black, which multiplies each
 * colour by its alpha, so that invisible colours do not bleed into their neighbours during resizing.
 */
private fun unpack(argb: Int, background: Int, channels: Int, line: IntArray, at: Int) {
    val red = levelOn(background, argb, 16)
    val green = levelOn(background, argb, 8)
    val blue = levelOn(background, argb, 0)
    // The weights of grey are 0.299, 0.587 and 0.114, with 16 bits each.
    if (channels == 1) return line.set(at, (19595 * red + 38470 * green + 7471 * blue + 32768) shr 16)
    if (channels == 4) line[at + 3] = argb ushr 24
    line[at] = red
    line[at + 1] = green
    line[at + 2] = blue
}

/** The weights with which consecutive source pixels, starting at `first`, add up to one resized pixel. */
private class Filter(val first: Int, val weights: DoubleArray) {
    inline fun sum(value: (Int) -> Double): Float {
        var total = 0.0
        for (i in weights.indices) total += weights[i] * value(first + i)
        return floor(total + 0.5).toFloat()
    }
}

/**
 * Returns a bilinear filter for each resized pixel along one axis. When the picture shrinks, the filters widen so that
 * no source pixel is skipped. A pixel of padding has no weights.
 */
private fun filters(span: Span): List<Filter> {
    val start = span.croppedBefore.toFloat() // Pillow holds the edges of a crop in single precision
    val step = ((span.croppedBefore + span.kept).toFloat() - start).toDouble() / span.filled
    val reach = maxOf(step, 1.0)
    return List(span.inputSize) { position ->
        val centre = start + (position - span.paddingBefore + 0.5) * step
        val first = maxOf((centre - reach + 0.5).toInt(), 0)
        val isPadding = position - span.paddingBefore !in 0 until span.filled
        val count = if (isPadding) 0 else minOf((centre + reach + 0.5).toInt(), span.pictureSize) - first
        val weights = DoubleArray(count) { maxOf(1 - abs(first + it + 0.5 - centre) / reach, 0.0) }
        val total = weights.sum()
        Filter(first, DoubleArray(count) { floor(weights[it] / total * WEIGHT_STEPS + 0.5) / WEIGHT_STEPS })
    }
}
