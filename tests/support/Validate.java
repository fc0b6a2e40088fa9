// PixelMed's validator for many files. Its own command takes one, and compiles the templates each time.
public class Validate {
    public static void main(String[] paths) throws Exception {
        var validator = new com.pixelmed.validate.DicomSRValidator();
        for (String path : paths) {
            System.out.println(path + "\n" + validator.validate(path));
        }
    }
}
