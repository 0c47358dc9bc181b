package com.example.litepick

import android.content.Context
import android.graphics.Bitmap
import litepick.LitepickModel

/**
 * Classifies a picture, and then tunes the model if that has not been done on this phone. The call blocks, so do not
 * make it on the main thread.
 */
fun classifyThenTune(context: Context, picture: Bitmap, show: (String) -> Unit) {
    val tuned = LitepickModel.load(context).use { model ->
        show(model.classify(picture, top = 3).joinToString("") { "${it.name}: ${it.score}\n" } + "on ${model.step.delegate}")
        model.tuned
    }
    // Later loads use the fastest step. An app may upload the returned record, which litepick's `field` runner reads.
    if (!tuned) println(LitepickModel.tune(context))
}
