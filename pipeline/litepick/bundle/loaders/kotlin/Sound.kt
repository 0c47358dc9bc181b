// Sound

import kotlin.math.abs
import org.json.JSONObject

private const val MAX_CHANNELS = 8
private const val INT16_FULL_SCALE = 32768f

// Decoders and resamplers overshoot full scale a little. A float beyond this is on another scale, such as that of Short.
private const val MAX_FLOAT_SAMPLE = 4f

private fun asFloats(samples: ShortArray) = FloatArray(samples.size) { samples[it] / INT16_FULL_SCALE }

/** Mixes interleaved samples down to one channel of `length` values, on the scale that `sound` gives for the input. */
private fun soundValues(samples: FloatArray, rate: Int, channels: Int, sound: JSONObject, length: Int): FloatArray {
    val modelRate = sound.getInt("rate")
    require(rate == modelRate) { "The model takes $modelRate samples per second, not $rate. Resample the sound." }
    require(samples.isNotEmpty()) { "The sound has no samples." }
    require(channels in 1..MAX_CHANNELS && samples.size % channels == 0) {
        "${samples.size} samples cannot be $channels channels. Pass up to $MAX_CHANNELS channels of the same length."
    }
    require(samples.all { it.isFinite() }) { "The sound has samples that are NaN or infinite." }
    val peak = samples.maxOf { abs(it) }
    require(peak <= MAX_FLOAT_SAMPLE) {
        "The sound's floats reach $peak, and full scale is 1. Scale them, or pass a ShortArray."
    }
    val fullScale = sound.getDouble("full_scale")
    val values = FloatArray(length)
    for (frame in 0 until minOf(length, samples.size / channels)) {
        var sum = 0.0
        for (channel in 0 until channels) sum += samples[frame * channels + channel]
        values[frame] = (sum / channels * fullScale).toFloat()
    }
    return values
}
