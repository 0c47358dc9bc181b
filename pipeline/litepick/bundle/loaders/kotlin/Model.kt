// Runs the model that a litepick manifest.json in the app's assets describes.
//
//     val model = LitepickModel.load(context, "digits")  // this blocks, so keep it off the main thread
//     Log.i("model", "${model.step.delegate}, after ${model.skipped}")
//     val scores = model.runFloats(mapOf("image" to pixels)).getValue("scores")
//     val best = model.classify(bitmap).first()  // if the manifest describes a picture and has labels
//     model.close()
//     if (!model.tuned) LitepickModel.tune(context, "digits")  // optional: later loads then use the fastest step
//
// `classify` and `embed` also take a text or sound, `detect` finds boxes in a picture, and `generate` writes a text, if
// the manifest describes such a model.
//
// A step is one way to run the model: a file, a delegate and the delegate's options. The manifest lists a chain of
// steps, which a load tries in order. It may also list trials, which are steps that are used only if `tune` finds them
// faster.
//
// litepick writes this file, and it is the same for every model.
@file:Suppress("DEPRECATION") // later LiteRT releases deprecate NNAPI

package litepick

import android.content.Context
import android.graphics.Bitmap
import java.io.Closeable
import java.io.File
import java.io.IOException
import java.io.InputStream
import java.nio.ByteBuffer
import java.util.concurrent.ExecutorService

/** Runs the model with the first step of the chain that works on this phone. Any thread may call it. */
class LitepickModel private constructor(
    /** The steps that come before `step` in the chain, each with the reason why it was not used. */
    val skipped: List<Skipped>,
    /** True if there is no need to call `tune` again for this model, OS build and app version. */
    val tuned: Boolean,
    private val shipped: Shipped,
    private val preparer: Preparer,
    private val detokenizer: Detokenizer?,
    private val engine: Engine,
    private val thread: ExecutorService,
) : Closeable {
    data class Step(val delegate: String, val artifact: String, val options: Map<String, Any?>) {
        internal var requires: Map<String, Any?> = emptyMap()
        internal var gpuBackend: String? = null
    }

    data class Skipped(val delegate: String, val reason: String)

    /** `score` is the model's own output for this class, which need not be a probability. */
    data class Label(val name: String, val index: Int, val score: Float)

    /** The edges of a box, in pixels of the picture. */
    data class Box(val left: Float, val top: Float, val right: Float, val bottom: Float)

    /** `index` is the class's position in the labels. If the class has no label, `name` is that number as text. */
    data class Detection(val name: String, val index: Int, val score: Float, val box: Box)

    /** Turns a text into its ids. It must add no special tokens, and must neither pad nor cut the ids. */
    fun interface Tokenizer {
        fun encode(text: String): LongArray
    }

    /** Turns ids into a text. It must skip the special tokens, and must not clean up spaces. */
    fun interface Detokenizer {
        fun decode(ids: LongArray): String
    }

    /** A real value is `scale * (quantized - zeroPoint)`. `scale` is null where the tensor is not quantized. */
    data class Tensor(val name: String, val shape: List<Int>, val dtype: String, val scale: Double?, val zeroPoint: Int)

    class LoadException(message: String, val skipped: List<Skipped> = emptyList(), cause: Throwable? = null) :
        Exception(message, cause)

    val step: Step get() = engine.step

    /** The step that writes a generator's tokens, which is `step` unless that is an accelerator. Null for other models. */
    val decodeStep: Step? get() = engine.generation?.let { engine.decoder.step }

    /** The name of the manifest's device class that this phone matches, or null if it matches none. */
    val deviceClass: String? get() = shipped.deviceClass
    val labels: List<String>? get() = shipped.labels
    val inputs: List<Tensor> get() = engine.inputs
    val outputs: List<Tensor> get() = engine.outputs
    private var isGenerating = false

    /** Takes raw inputs by name, and returns copies of the raw outputs by name. Both are in native byte order. */
    fun run(inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer> = inTurn { engine.runShortest(inputs) }

    /**
     * Takes the inputs by name and returns the outputs by name, each as a flat array of real values. The values are
     * converted to and from the types that the model file uses. A text model's inputs have its full length, and the
     * shortest signature with room for the text is run, here and in `run`.
     */
    fun runFloats(inputs: Map<String, FloatArray>): Map<String, FloatArray> = inTurn { engine.runShortestOnFloats(inputs) }

    /**
     * Turns an upright picture into the inputs for `runFloats`, with the size, channel order and value range that the
     * samples had.
     */
    fun prepare(picture: Bitmap): Map<String, FloatArray> = preparer.fromPicture(picture)

    /**
     * Turns a text, or a pair of texts, into the inputs for `runFloats`. A text that is too long is cut, unless it is a
     * generator's prompt, which is refused.
     */
    @JvmOverloads
    fun prepare(text: String, secondText: String? = null): Map<String, FloatArray> =
        preparer.fromTexts(listOfNotNull(text, secondText))

    /**
     * Turns sound into the inputs for `runFloats`. The samples go from -1 to 1, and each channel has `rate` of them per
     * second. Several channels must be interleaved, as `AudioRecord` gives them.
     */
    @JvmOverloads
    fun prepare(samples: FloatArray, rate: Int, channels: Int = 1): Map<String, FloatArray> =
        preparer.fromSound(samples, rate, channels)

    @JvmOverloads
    fun prepare(samples: ShortArray, rate: Int, channels: Int = 1): Map<String, FloatArray> =
        prepare(asFloats(samples), rate, channels)

    /** Returns a classifier's `top` likeliest classes, best first. `prepare` describes the other arguments. */
    @JvmOverloads
    fun classify(picture: Bitmap, top: Int = 5): List<Label> = topLabels(runFloats(prepare(picture)), top)

    @JvmOverloads
    fun classify(text: String, top: Int = 5): List<Label> = topLabels(runFloats(prepare(text)), top)

    @JvmOverloads
    fun classify(text: String, secondText: String, top: Int = 5): List<Label> =
        topLabels(runFloats(prepare(text, secondText)), top)

    @JvmOverloads
    fun classify(samples: FloatArray, rate: Int, channels: Int = 1, top: Int = 5): List<Label> =
        topLabels(runFloats(prepare(samples, rate, channels)), top)

    @JvmOverloads
    fun classify(samples: ShortArray, rate: Int, channels: Int = 1, top: Int = 5): List<Label> =
        classify(asFloats(samples), rate, channels, top)

    /** Returns one vector for the whole picture, text or sound. `prepare` describes the arguments. */
    fun embed(picture: Bitmap): FloatArray = embedding { prepare(picture) }

    @JvmOverloads
    fun embed(text: String, secondText: String? = null): FloatArray = embedding { prepare(text, secondText) }

    @JvmOverloads
    fun embed(samples: FloatArray, rate: Int, channels: Int = 1): FloatArray =
        embedding { prepare(samples, rate, channels) }

    @JvmOverloads
    fun embed(samples: ShortArray, rate: Int, channels: Int = 1): FloatArray = embed(asFloats(samples), rate, channels)

    /** Returns the objects in an upright picture, best first. The default `minScore` is the manifest's. */
    @JvmOverloads
    fun detect(picture: Bitmap, minScore: Float? = null): List<Detection> {
        check(!shipped.model.isNull("detector")) { "The model is not a detector. Call `$suitableCall`." }
        return detections(runFloats(prepare(picture)), shipped, picture, minScore)
    }

    /**
     * Returns the text that the model writes for a prompt. The call blocks, so do not make it on the main thread.
     *
     * `maxTokens` lowers the manifest's limit. `onText` gets the text piece by piece while it is written. `cancelled` is
     * asked before each token. If it returns true, or the calling thread is interrupted, the result is the text so far.
     * Both are called on the calling thread. Other threads' calls wait until the text is finished.
     */
    @JvmOverloads
    fun generate(
        prompt: String,
        maxTokens: Int? = null,
        cancelled: () -> Boolean = { false },
        onText: ((String) -> Unit)? = null,
    ): String = write(maxTokens, cancelled, onText) { it.text(prepare(prompt)) }

    /**
     * Returns the transcript of a sound of any length. `maxTokens` holds for each window of the sound. `prepare` and the
     * `generate` for a prompt describe the other arguments.
     */
    @JvmOverloads
    fun generate(
        samples: FloatArray,
        rate: Int,
        channels: Int = 1,
        maxTokens: Int? = null,
        cancelled: () -> Boolean = { false },
        onText: ((String) -> Unit)? = null,
    ): String = write(maxTokens, cancelled, onText) { it.transcript(preparer.windows(samples, rate, channels)) }

    @JvmOverloads
    fun generate(
        samples: ShortArray,
        rate: Int,
        channels: Int = 1,
        maxTokens: Int? = null,
        cancelled: () -> Boolean = { false },
        onText: ((String) -> Unit)? = null,
    ): String = generate(asFloats(samples), rate, channels, maxTokens, cancelled, onText)

    /** Returns the `top` likeliest classes in the outputs of `runFloats`, best first. */
    @JvmOverloads
    fun topLabels(outputs: Map<String, FloatArray>, top: Int = 5): List<Label> {
        val classifier = checkNotNull(shipped.classifier) {
            val lacksLabels = labels == null && suitableCall == "runFloats"
            val advice = if (lacksLabels) "Set model.labels, or call `runFloats`." else "Call `$suitableCall`."
            "No output has one score per label. $advice"
        }
        val values = outputs.getValue(classifier.getString("output"))
        val scores = when (classifier.getString("scores")) {
            "one_probability" -> floatArrayOf(1 - values[0], values[0])
            "one_logit" -> floatArrayOf(-values[0], values[0])
            else -> values
        }
        return labels.orEmpty().mapIndexed { i, name -> Label(name, i, scores[i]) }.sortedBy { -it.score }.take(top)
    }

    override fun close() = thread.finish(engine)

    private val suitableCall: String
        get() = when {
            shipped.generation != null -> "generate"
            !shipped.model.isNull("detector") -> "detect"
            !shipped.model.isNull("classifier") -> "classify"
            !shipped.model.isNull("embedding") -> "embed"
            else -> "runFloats"
        }

    /** `generate` holds the engine's lock for a whole text, and `close` takes it too. */
    private fun <T> inTurn(work: () -> T): T = synchronized(engine) { thread.await(work) }

    private fun write(
        maxTokens: Int?,
        cancelled: () -> Boolean,
        onText: ((String) -> Unit)?,
        work: (TextWriter) -> String,
    ): String = synchronized(engine) {
        checkNotNull(shipped.generation) { "The model writes no text. Call `$suitableCall`." }
        checkNotNull(detokenizer) { "Writing a text needs a detokenizer. Pass one when you load the model." }
        check(!thread.isShutdown) { "The model is closed." }
        check(!isGenerating) { "The model is in the middle of a text, so a callback cannot call `generate`." }
        isGenerating = true
        try {
            work(TextWriter(engine, thread, detokenizer::textOf, maxTokens, cancelled, onText))
        } finally {
            isGenerating = false
        }
    }

    private fun embedding(inputs: () -> Map<String, FloatArray>): FloatArray {
        val output = shipped.model.opt("embedding") as? String
        checkNotNull(output) { "The model gives no embedding. Call `$suitableCall`." }
        return runFloats(inputs()).getValue(output)
    }

    companion object {
        /**
         * Loads the model. The call blocks, so do not make it on the main thread.
         *
         * `folder` is the asset folder that holds manifest.json, or the absolute path of a folder on disk. `pack` is
         * the `assetsPath()` of a Play AI pack that was downloaded after the app was installed. A model that takes
         * text needs a `tokenizer`, and the load fails if that gives wrong ids for the manifest's test sentences.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(LoadException::class)
        fun load(context: Context, folder: String = "", pack: File? = null, tokenizer: Tokenizer? = null): LitepickModel =
            open(Shipped(context, folder, pack), tokenizer, null)

        /**
         * Loads a model that writes text. The load fails if `detokenizer` gives a wrong text for the ids of the
         * manifest's test sentences. A model that takes sound needs no `tokenizer`.
         */
        @JvmStatic
        @Throws(LoadException::class)
        fun load(
            context: Context,
            folder: String = "",
            detokenizer: Detokenizer,
            pack: File? = null,
            tokenizer: Tokenizer? = null,
        ): LitepickModel = open(Shipped(context, folder, pack), tokenizer, detokenizer)

        /** Opens the bundle's tokenizer.json, from which a library can make the `Tokenizer` and the `Detokenizer`. */
        @JvmStatic
        @JvmOverloads
        @Throws(LoadException::class, IOException::class)
        fun openTokenizerFile(context: Context, folder: String = ""): InputStream {
            val shipped = Shipped(context, folder, null)
            val text = shipped.model.optJSONObject("text") ?: shipped.model.optJSONObject("generation")
                ?: throw LoadException("The model takes no text, so it has no tokenizer.")
            return shipped.file(text.getString("tokenizer")).open()
        }

        /**
         * Times the chain and the trials on this phone. If one step is clearly faster, later loads use it.
         *
         * The call blocks for at most `seconds`, plus the time to finish a start or an inference that is under way. It
         * ends early when `cancelled` returns true or the calling thread is interrupted. It sends nothing anywhere, and
         * returns a record of the timings as JSON.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(LoadException::class)
        fun tune(
            context: Context,
            folder: String = "",
            seconds: Double = 30.0,
            pack: File? = null,
            cancelled: () -> Boolean = { false },
        ): String = Tuner(Shipped(context, folder, pack), seconds, cancelled).tune()

        private fun open(shipped: Shipped, tokenizer: Tokenizer?, detokenizer: Detokenizer?): LitepickModel {
            val preparer = Preparer(shipped.model, tokenizer)
            val generation = shipped.model.optJSONObject("generation")
            if (generation != null && detokenizer != null) checkDetokenizer(detokenizer, generation)
            return onNewThread { thread ->
                // Only one load runs at a time. Otherwise loads would mistake each other's attempts for crashes.
                synchronized(this) {
                    val tuning = TuningState(shipped)
                    val (engine, skipped) = shipped.startChain(tuning.chain())
                    LitepickModel(skipped, tuning.isDone, shipped, preparer, detokenizer, engine, thread)
                }
            }
        }
    }
}
