// Detections

import android.graphics.Bitmap
import kotlin.math.round

/** Turns a detector's outputs into detections in the original picture, best first. */
private fun detections(
    outputs: Map<String, FloatArray>,
    shipped: Shipped,
    picture: Bitmap,
    minScore: Float?,
): List<LitepickModel.Detection> {
    val detector = shipped.model.getJSONObject("detector")
    val (boxes, classes, scores) = listOf("boxes", "classes", "scores").map { outputs.getValue(detector.getString(it)) }
    val count = (detector.opt("count") as? String)?.let { round(outputs.getValue(it)[0]) }
    val threshold = minScore ?: detector.getDouble("min_score").toFloat()
    val image = shipped.model.getJSONArray("inputs").getJSONObject(0).getJSONObject("image")
    val (across, down) = placement(picture, image)

    val places = scores.indices.filter { place ->
        val isReal = if (count == null) scores[place] > 0 else place < count
        isReal && scores[place] >= threshold
    }
    return places.sortedBy { -scores[it] }.map { place ->
        val index = round(classes[place]).toInt() + detector.getInt("label_offset")
        val (top, left, bottom, right) = boxes.copyOfRange(4 * place, 4 * place + 4)
        val box =
            LitepickModel.Box(across.inPicture(left), down.inPicture(top), across.inPicture(right), down.inPicture(bottom))
        LitepickModel.Detection(shipped.labels?.getOrNull(index) ?: "$index", index, scores[place], box)
    }
}
