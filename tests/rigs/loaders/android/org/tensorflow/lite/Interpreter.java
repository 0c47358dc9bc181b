package org.tensorflow.lite;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.MappedByteBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.json.JSONObject;
import rig.Test;

public final class Interpreter {
  public static class Options {
    private final Map<String, Object> settings = new HashMap<>(Map.of("threads", -1, "xnnpack", true));

    public Options() {}
    public Options setNumThreads(int numThreads) { return with("threads", numThreads); }
    public Options setUseXNNPACK(boolean useXNNPACK) { return with("xnnpack", useXNNPACK); }
    public Options addDelegate(Delegate delegate) { return with("delegate", delegate.toString()); }

    private Options with(String name, Object value) {
      settings.put(name, value);
      return this;
    }
  }

  private final int id;
  private final Map<String, JSONObject> results = new HashMap<>();
  private final List<String> read = new ArrayList<>(); // the outputs that were read since the last run

  public Interpreter(ByteBuffer byteBuffer, Options options) {
    if (!(byteBuffer instanceof MappedByteBuffer)) throw new IllegalArgumentException("the model must be direct or mapped");
    id = Test.call("open", options.with("model", base64(byteBuffer.duplicate().clear())).settings).optInt("id");
  }

  public void runSignature(Map<String, Object> inputs, Map<String, Object> outputs, String signatureKey) {
    Map<String, String> raw = new HashMap<>();
    inputs.forEach((name, buffer) -> raw.put(name, base64((ByteBuffer) buffer)));
    JSONObject reply = Test.call("run", Map.of("id", id, "signature", signatureKey, "inputs", raw, "read", read));
    results.put(signatureKey, reply.optJSONObject("outputs"));
    read.clear();
  }

  public Tensor getOutputTensorFromSignature(String outputName, String signatureKey) {
    byte[] bytes = Base64.getDecoder().decode(results.get(signatureKey).optString(outputName));
    read.add(outputName);
    return () -> ByteBuffer.wrap(bytes).asReadOnlyBuffer().order(ByteOrder.nativeOrder());
  }

  public void close() { Test.call("close", Map.of("id", id)); }

  /** From the buffer's position on, as the real one reads a buffer on the heap. */
  private static String base64(ByteBuffer buffer) {
    if (buffer.limit() != buffer.capacity()) throw new IllegalArgumentException("a buffer's capacity must be its tensor's size");
    byte[] bytes = new byte[buffer.remaining()];
    buffer.get(bytes);
    return Base64.getEncoder().encodeToString(bytes);
  }
}
