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
        LitepickModel.load(Context(), folder, pack, System.getenv("TOKENIZER")?.let { tokenizer(folder, it) })
    } catch (failure: LitepickModel.LoadException) {
        Test.call("failed", mapOf("message" to failure.message))
        return
    }
    val found = mapOf(
        "delegate" to model.step.delegate,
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

private fun tokenizer(folder: String, kind: String): LitepickModel.Tokenizer {
    val content = LitepickModel.openTokenizerFile(Context(), folder).use { it.readBytes() }
    Test.call("tokenizer_file", mapOf("content" to Base64.getEncoder().encodeToString(content)))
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
    fun bytes(type: String) = ByteBuffer.wrap(Base64.getDecoder().decode(question.getString(type))).order(ByteOrder.nativeOrder())
    if (question.has("int16")) {
        val samples = bytes("int16").asShortBuffer().let { buffer -> ShortArray(buffer.remaining()) { buffer.get(it) } }
        return if (method == "embed") model.embed(samples, rate, channels) else model.classify(samples, rate, channels)
    }
    val samples = bytes("float32").asFloatBuffer().let { buffer -> FloatArray(buffer.remaining()) { buffer.get(it) } }
    return if (method == "embed") model.embed(samples, rate, channels) else model.classify(samples, rate, channels)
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
