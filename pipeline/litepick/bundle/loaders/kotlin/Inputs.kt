// Turning what the app has, which is a picture, a text or sound, into the model's inputs

import android.graphics.Bitmap
import org.json.JSONObject

/** Prepares the inputs of `model`, which is the manifest's description of the model. */
private class Preparer(model: JSONObject, private val tokenizer: LitepickModel.Tokenizer?) {
    private val specs = model.getJSONArray("inputs").objects().associateBy { it.getString("name") }
    private val text: JSONObject? = model.optJSONObject("text")
    private val image: JSONObject? = specs.values.singleOrNull()?.optJSONObject("image")
    private val sound: JSONObject? = specs.values.singleOrNull()?.optJSONObject("sound")
    private val mayCut = model.isNull("generation")
    private val takesPair = text?.getJSONArray("template")?.objects().orEmpty().any { it.optInt("text") == 1 }

    init {
        // A wrong tokenizer fails the load. A missing tokenizer does not, because `run` works without it.
        if (text != null && tokenizer != null) checkTokenizer(tokenizer, text)
    }

    fun fromPicture(picture: Bitmap): Map<String, FloatArray> {
        check(text == null && sound == null) { unsuitable("a picture") }
        checkNotNull(image) {
            "The manifest does not say how a picture becomes an input. Set samples.range and samples.image."
        }
        return mapOf(specs.keys.single() to pictureValues(picture, image))
    }

    fun fromSound(samples: FloatArray, rate: Int, channels: Int): Map<String, FloatArray> {
        checkNotNull(sound) { unsuitable("sound") }
        return fromMono(monoValues(samples, rate, channels, sound))
    }

    /** Returns the inputs for each window of a sound of any length. */
    fun windows(samples: FloatArray, rate: Int, channels: Int): Sequence<Map<String, FloatArray>> {
        checkNotNull(sound) { unsuitable("sound") }
        return windowsOf(monoValues(samples, rate, channels, sound), sound, soundLength).map(::fromMono)
    }

    fun fromTexts(texts: List<String>): Map<String, FloatArray> {
        val isPair = texts.size == 2
        check(text != null && isPair == takesPair) { unsuitable(if (isPair) "a pair of texts" else "one text") }
        checkNotNull(tokenizer) { "A text needs a tokenizer. Pass one when you load the model." }
        val length = shapeOf(text.getString("ids_input")).last()
        // The app's tokenizer need not be safe to call from two threads at once.
        return synchronized(tokenizer) { textValues(texts, tokenizer, text, length, mayCut) }
    }

    private val soundLength get() = shapeOf(specs.keys.single()).maxOf { it }

    /** Cuts the end off a long sound, and adds silence to a short one. */
    private fun fromMono(values: FloatArray) = mapOf(specs.keys.single() to values.copyOf(soundLength))

    private fun shapeOf(input: String) = specs.getValue(input).getJSONArray("shape").ints()

    private fun unsuitable(given: String): String {
        val whatItTakes = when {
            text != null -> if (takesPair) "a pair of texts" else "one text"
            sound != null -> "sound with ${sound.getInt("rate")} samples per second"
            image != null -> "a picture"
            else -> "the tensors ${specs.keys}, which `runFloats` accepts"
        }
        return "The model takes $whatItTakes. It was given $given."
    }
}
