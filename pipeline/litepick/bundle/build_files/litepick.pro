# LiteRT's native code finds these classes by name, and LiteRT 2's own rules do not keep them. If R8 renamed
# LiteRtException, a step that LiteRT refuses would abort the app instead of falling back to the next step.
-keep class com.google.ai.edge.litert.* { *; }

# These classes belong to libraries that the app may leave out: LiteRT 1's GPU delegate, and Play's AI delivery.
-dontwarn org.tensorflow.lite.gpu.**
-dontwarn com.google.ai.edge.litert.deployment.**
