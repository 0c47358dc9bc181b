// Before LiteRT 2.3: no weight cache

import org.json.JSONObject

/** LiteRT 1's Java API cannot give XNNPACK a weight cache, and litepick has tested the cache only from LiteRT 2.3 on. */
@Suppress("UNUSED_PARAMETER")
private fun Shipped.startWithWeightCache(step: LitepickModel.Step, artifact: JSONObject): Engine? = null
