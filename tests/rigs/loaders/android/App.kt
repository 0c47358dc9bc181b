// An app that loads the model, runs whatever the test hands it, each time from a new thread, tunes if asked, and closes it.
import android.content.Context
import android.graphics.Bitmap
import java.io.File
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.Base64
import kotlin.concurrent.thread
import litepick.LitepickModel
import org.json.JSONArray
import org.json.JSONObject
import rig.Test

fun main() {
    val folder = System.getenv("FOLDER") ?: "model"
    val pack = System.getenv("PACK")?.let(::File)
    val model = try {
        val tokenizer = System.getenv("TOKENIZER")?.let { tokenizer(folder, it) }
        when (val kind = System.getenv("DETOKENIZER")) {
            null -> LitepickModel.load(Context(), folder, pack, tokenizer)
            else -> LitepickModel.load(Context(), folder, tokenizer = tokenizer, detokenizer = detokenizer(folder, kind))
        }
    } catch (failure: LitepickModel.LoadException) {
        Test.call("failed", mapOf("message" to failure.message))
        return
    }
    val found = mapOf(
        "delegate" to model.step.delegate,
        "decode_delegate" to model.decodeStep?.delegate,
        "skipped" to model.skipped.map { listOf(it.delegate, it.reason) },
        "device_class" to model.deviceClass,
        "labels" to model.labels,
        "options" to model.step.options,
        "tuned" to model.tuned,
    )
    val work = Test.call("loaded", found)
    val (rows, pictures, questions) = listOf("rows", "pictures", "questions").map(work::getJSONArray)
    model.use {
        for (row in 0 until rows.length()) thread { run(model, rows.getJSONObject(row)) }.join()
        for (picture in 0 until pictures.length()) classify(model, pictures.getJSONObject(picture))
        for (question in 0 until questions.length()) ask(model, questions.getJSONObject(question))
        repeat(work.getInt("tunings")) {
            val seconds = Test.call("tuning", emptyMap<String, Any>()).getDouble("seconds")
            val caller = Thread.currentThread()
            var interfered = false
            val record = LitepickModel.tune(Context(), folder, seconds, pack) {
                if (Test.state.optBoolean("interrupted")) caller.interrupt()
                if (Test.state.optBoolean("interfering") && !interfered) {
                    interfered = true
                    val delegate = LitepickModel.load(Context(), folder).use { it.step.delegate }
                    Test.call("interfered", mapOf("loaded" to delegate, "record" to LitepickModel.tune(Context(), folder)))
                }
                Test.state.optBoolean("cancelled")
            }
            Test.call("tuned", mapOf("record" to record))
        }
    }
    model.close()
}

/** These forms of `load` only have to compile. */
fun otherLoads() = listOf(
    LitepickModel.load(Context(), "model") { text -> longArrayOf(text.length.toLong()) },
    LitepickModel.load(Context(), "model", tokenizer = { text -> longArrayOf(text.length.toLong()) }),
    LitepickModel.load(Context(), "model", detokenizer = { ids -> ids.joinToString() }),
)

private fun sendTokenizerFile(folder: String) {
    val content = LitepickModel.openTokenizerFile(Context(), folder).use { it.readBytes() }
    Test.call("tokenizer_file", mapOf("content" to Base64.getEncoder().encodeToString(content)))
}

private fun detokenizer(folder: String, kind: String): LitepickModel.Detokenizer {
    sendTokenizerFile(folder)
    return LitepickModel.Detokenizer { Test.call("detokenize", mapOf("ids" to it.toList(), "kind" to kind)).getString("text") }
}

private fun tokenizer(folder: String, kind: String): LitepickModel.Tokenizer {
    sendTokenizerFile(folder)
    return LitepickModel.Tokenizer { text ->
        val ids = Test.call("tokenize", mapOf("text" to text, "kind" to kind)).getJSONArray("ids")
        LongArray(ids.length(), ids::getLong)
    }
}

private fun bitmapOf(picture: JSONObject): Bitmap {
    val rgba = ByteBuffer.wrap(Base64.getDecoder().decode(picture.getString("rgba"))).asIntBuffer()
    val colours = IntArray(rgba.remaining()) { rgba.get(it).rotateRight(8) }
    val config = if (picture.getBoolean("from_camera")) Bitmap.Config.HARDWARE else Bitmap.Config.ARGB_8888
    return Bitmap.createBitmap(colours, picture.getInt("width"), picture.getInt("height"), config)
}

private fun ask(model: LitepickModel, question: JSONObject) {
    val answer = try {
        when (val result = answer(model, question)) {
            is FloatArray -> result.map(Float::toDouble)
            is Map<*, *> -> result
            else -> (result as List<*>).map(::fieldsOf)
        }
    } catch (failure: IllegalArgumentException) {
        failure.message
    } catch (failure: IllegalStateException) {
        failure.message
    }
    Test.call("asked", mapOf("answer" to answer))
}

private fun answer(model: LitepickModel, question: JSONObject): Any {
    val method = question.getString("method")
    if (method == "generate") return write(model, question)
    question.optJSONObject("picture")?.let(::bitmapOf)?.let { bitmap ->
        if (method == "detect") return model.detect(bitmap, (question.opt("min_score") as? Number)?.toFloat())
        return if (method == "embed") model.embed(bitmap) else model.classify(bitmap)
    }
    question.optJSONArray("texts")?.let { texts ->
        val (text, secondText) = texts.getString(0) to texts.opt(1) as String?
        if (method == "embed") return model.embed(text, secondText)
        return if (secondText == null) model.classify(text) else model.classify(text, secondText)
    }
    val (rate, channels) = listOf("rate", "channels").map(question::getInt)
    shortsOf(question)?.let { samples ->
        return if (method == "embed") model.embed(samples, rate, channels) else model.classify(samples, rate, channels)
    }
    val samples = floatsOf(question)
    return if (method == "embed") model.embed(samples, rate, channels) else model.classify(samples, rate, channels)
}

private fun bytesOf(text: String) = ByteBuffer.wrap(Base64.getDecoder().decode(text)).order(ByteOrder.nativeOrder())

private fun shortsOf(question: JSONObject) = (question.opt("int16") as String?)?.let { text ->
    bytesOf(text).asShortBuffer().let { buffer -> ShortArray(buffer.remaining()) { buffer.get(it) } }
}

private fun floatsOf(question: JSONObject) =
    bytesOf(question.getString("float32")).asFloatBuffer().let { buffer -> FloatArray(buffer.remaining()) { buffer.get(it) } }

private fun generate(model: LitepickModel, question: JSONObject, cancelled: () -> Boolean, onText: ((String) -> Unit)?): String {
    val maxTokens = question.opt("max_tokens") as? Int
    question.optJSONArray("texts")?.let { return model.generate(it.getString(0), maxTokens, cancelled, onText) }
    val (rate, channels) = listOf("rate", "channels").map(question::getInt)
    shortsOf(question)?.let { return model.generate(it, rate, channels, maxTokens, cancelled, onText) }
    return model.generate(floatsOf(question), rate, channels, maxTokens, cancelled, onText)
}

private fun write(model: LitepickModel, question: JSONObject): Map<String, Any?> {
    val caller = Thread.currentThread()
    val pieces = ArrayList<String>()
    var checks = 0
    var other: Thread? = null
    var second: String? = null
    fun again() {
        second = runCatching { generate(model, question, { false }, null) }.getOrElse { it.message }
    }
    fun onText(piece: String) {
        if (Thread.currentThread() !== caller) throw AssertionError("The callback is on another thread.")
        pieces += piece
        if (pieces.size == 1) when (question.optString("at_first_piece")) {
            "close" -> model.close()
            "interrupt" -> caller.interrupt()
            "generate" -> again()
            "generate on another thread" -> other = thread { again() }.also { it.join(200) }
        }
    }
    val cancelled = { checks++ == question.opt("cancel_after") }
    val text = generate(model, question, cancelled, if (question.getBoolean("stream")) ::onText else null)
    Thread.interrupted()
    other?.join()
    return mapOf("text" to text, "pieces" to pieces, "second" to second)
}

private fun fieldsOf(item: Any?): List<Any> = when (item) {
    is LitepickModel.Label -> listOf(item.name, item.index, item.score)
    is LitepickModel.Detection -> listOf(item.name, item.index, item.score, with(item.box) { listOf(left, top, right, bottom) })
    else -> throw AssertionError("$item is neither a label nor a detection")
}

private fun classify(model: LitepickModel, picture: JSONObject) {
    val bitmap = bitmapOf(picture)
    try {
        val labels = model.classify(bitmap, top = 2).map { listOf(it.name, it.index, it.score) }
        Test.call("classified", mapOf("values" to model.prepare(bitmap).values.single().toList(), "labels" to labels))
    } catch (failure: IllegalStateException) {
        Test.call("failed", mapOf("message" to failure.message))
    }
}

private fun run(model: LitepickModel, row: JSONObject) {
    fun floats(json: JSONArray) = FloatArray(json.length()) { json.getDouble(it).toFloat() }
    val inputs = row.keys().asSequence().associateWith { floats(row.getJSONArray(it)) }
    try {
        Test.call("answered", mapOf("outputs" to model.runFloats(inputs).mapValues { it.value.toList() }))
    } catch (failure: IllegalArgumentException) {
        Test.call("failed", mapOf("message" to failure.message))
    }
}
